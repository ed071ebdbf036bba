//! Choosing the images that are most worth labelling next, from any number of them.

use anyhow::Result;
use candle_core::{Device, Tensor};

use super::Answer;
use crate::task::TaskSpec;

/// The candidates that are kept beyond those that are wanted, since later images change the choice.
const SPARE: usize = 300;
/// Two images whose embeddings are this far apart, as 1 minus their cosine, teach different things.
const DISTINCT: f32 = 0.25;

/// Picks images that the model doubts and that are unlike each other. Its memory depends only on
/// how many are wanted.
pub struct Doubtful<'a, T> {
    spec: &'a TaskSpec,
    wanted: usize,
    candidates: Vec<Candidate<T>>,
}

struct Candidate<T> {
    image: T,
    answer: Answer,
    /// Only its rank counts, so each kind of task may have its own scale.
    doubt: f32,
}

impl<'a, T> Doubtful<'a, T> {
    pub fn new(spec: &'a TaskSpec, wanted: usize) -> Self {
        Self { spec, wanted, candidates: Vec::new() }
    }

    /// A small margin makes an image doubtful or, without probabilities, its novelty does.
    pub fn offer(&mut self, image: T, answer: Answer) -> Result<()> {
        let by_margin = answer.prediction.margin(self.spec).map(|margin| -margin);
        let doubt = by_margin.or(answer.novelty.as_ref().map(|it| it.novelty)).unwrap_or(0.0);
        self.candidates.push(Candidate { image, answer, doubt });
        let kept = self.wanted.saturating_add(SPARE);
        if self.candidates.len() / 2 >= kept {
            self.thin(kept)?;
        }
        Ok(())
    }

    /// Returns the choice, best first. Images that are labelled already only fill what others
    /// cannot.
    pub fn finish(mut self, is_labelled: impl Fn(&T) -> bool) -> Result<Vec<(T, Answer)>> {
        self.thin(self.wanted.saturating_add(SPARE))?;
        let (mut new, mut labelled) = (Vec::new(), Vec::new());
        for Candidate { image, answer, .. } in self.candidates {
            if new.len() < self.wanted {
                if is_labelled(&image) { &mut labelled } else { &mut new }.push((image, answer));
            }
        }
        Ok(new.into_iter().chain(labelled).take(self.wanted).collect())
    }

    /// Keeps `count` candidates. Each in turn is the best by its rank in doubt times its distance
    /// from those before it, so a video's thousand doubtful frames do not crowd out the rest.
    fn thin(&mut self, count: usize) -> Result<()> {
        let mut all = std::mem::take(&mut self.candidates);
        all.sort_by(|a, b| b.doubt.total_cmp(&a.doubt));
        let Some(width) = all.first().map(|it| it.answer.embedding.len()) else { return Ok(()) };
        let embeddings = all.iter().flat_map(|it| it.answer.embedding.iter().copied());
        let embeddings = Tensor::from_vec(embeddings.collect(), (all.len(), width), &Device::Cpu)?;
        let weight = |candidate: &Candidate<T>| {
            let rank = all.partition_point(|other| other.doubt > candidate.doubt);
            (1.0 + rank as f32 / self.wanted as f32).sqrt().recip()
        };
        let weights: Vec<_> = all.iter().map(weight).collect();
        let mut distances = vec![DISTINCT; all.len()];
        let mut left: Vec<_> = all.into_iter().map(Some).collect();

        while self.candidates.len() < count {
            let worth = |index: &usize| weights[*index] * distances[*index];
            let open = (0..left.len()).filter(|&index| left[index].is_some());
            // Of equals, `min_by` takes the first, which is the most doubtful.
            let Some(best) = open.min_by(|a, b| worth(b).total_cmp(&worth(a))) else { break };
            self.candidates.extend(left[best].take());
            let cosines = embeddings.matmul(&embeddings.narrow(0, best, 1)?.t()?)?.flatten_all()?;
            for (distance, cosine) in distances.iter_mut().zip(cosines.to_vec1::<f32>()?) {
                *distance = distance.min((1.0 - cosine).max(0.0));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Prediction;
    use crate::train::Novelty;

    const SCENES: usize = 8;

    fn spec(json: &str) -> TaskSpec {
        serde_json::from_str(json).unwrap()
    }

    /// Images of one `scene` have the same embedding, which is at right angles to the others'.
    fn answer(scene: usize, probabilities: [f32; 2]) -> Answer {
        let probabilities = ["a", "b"].map(String::from).into_iter().zip(probabilities).collect();
        Answer {
            prediction: Prediction::Labels { labels: Vec::new(), probabilities },
            novelty: None,
            embedding: (0..SCENES).map(|axis| f32::from(axis == scene)).collect(),
        }
    }

    fn choose(spec: &TaskSpec, wanted: usize, answers: impl Iterator<Item = Answer>) -> Vec<usize> {
        let mut doubtful = Doubtful::new(spec, wanted);
        for (image, answer) in answers.enumerate() {
            doubtful.offer(image, answer).unwrap();
            assert!(doubtful.candidates.len() <= 2 * (wanted + SPARE));
        }
        doubtful.finish(|_| false).unwrap().into_iter().map(|(image, _)| image).collect()
    }

    #[test]
    fn small_margins_come_first_and_a_flood_of_copies_counts_once() {
        let spec = spec(r#"{"single-label": {"labels": ["a", "b"], "label_smoothing": 0}}"#);
        let distinct = [0.99, 0.3, 0.9, 0.6].into_iter().zip(1..);
        let distinct = distinct.map(|(p, scene)| answer(scene, [p, 1.0 - p]));
        let copies = std::iter::repeat_n(answer(0, [0.5, 0.5]), 1000);
        assert_eq!(choose(&spec, 3, distinct.chain(copies)), [4, 3, 1]);
    }

    #[test]
    fn a_label_is_doubtful_near_its_threshold() {
        let spec = spec(r#"{"multi-label": {"labels": ["a", "b"], "threshold": 0.2}}"#);
        let answers = [[0.5, 0.5], [0.99, 0.19], [0.01, 0.99]].into_iter().zip(0..);
        assert_eq!(choose(&spec, 5, answers.map(|(p, scene)| answer(scene, p))), [1, 0, 2]);
    }

    #[test]
    fn without_probabilities_novelty_decides_and_without_that_variety() {
        let spec = spec(r#"{"points": {"count": 1, "y_range": null}}"#);
        let point = |scene, novelty: Option<f32>| Answer {
            prediction: Prediction::Points {
                points: vec![[0.0; 2]],
                names: Vec::new(),
                confidences: Vec::new(),
            },
            novelty: novelty.map(|novelty| Novelty { novelty, unfamiliar: false }),
            ..answer(scene, [0.0; 2])
        };
        let novel = [0.1, 0.7, 0.4].into_iter().zip(0..).map(|(it, scene)| point(scene, Some(it)));
        assert_eq!(choose(&spec, 2, novel), [1, 2]);
        assert_eq!(choose(&spec, 2, [0, 0, 0, 1].into_iter().map(|it| point(it, None))), [0, 3]);
    }
}
