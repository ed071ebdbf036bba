//! A fixed number of points in an image. The outputs are x0, y0, x1, y1, ..., and the image that
//! the network sees spans [-1, 1].

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;

use super::loss::{answer, squared_error};
use super::scores::mean;
use super::{Baseline, Groups, Intervals, Metrics, Prediction, Sample, Scores, Task, YRange};
use crate::data::View;

pub struct Points {
    pub count: usize,
    /// What a sigmoid presses the outputs into, unless they are positions already.
    pub range: Option<YRange>,
}

impl Task for Points {
    fn outputs(&self) -> usize {
        2 * self.count
    }

    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let placed = sample.view.place(self.annotated(sample)?);
        let coordinates =
            |point: Option<[f32; 2]>| point.map_or([None; 2], |point| point.map(Some));
        Ok(placed.into_iter().flat_map(coordinates).collect())
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        match self.range {
            Some(_) => squared_error(outputs, targets, self.range),
            // Squares would stop pulling on a point once it is roughly right.
            None => Ok((outputs - targets)?.abs()?),
        }
    }

    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        let mut truths = Vec::new();
        for (image, &sample) in samples.iter().enumerate() {
            for (point, source) in self.annotated(sample)?.iter().enumerate() {
                truths.extend(source.map(|source| Truth {
                    image,
                    point,
                    source,
                    view: sample.view,
                }));
            }
        }
        ensure!(!truths.is_empty(), "every validation point is blank or outside its image");
        let answers = self.answers(outputs);
        let centres = self.centres(&truths);
        let answer = |truth: &Truth| answers[truth.image * self.count + truth.point];
        let overall = metrics(&truths, answer);
        let each = (truths.chunk_by(|a, b| a.image == b.image))
            .map(|own| (own[0].image, own.len(), metrics(own, answer)));
        Ok(Scores {
            intervals: Intervals::of_mean_errors(groups, &overall, each),
            metrics: overall,
            baseline: Baseline {
                description: "predicting the mean position".to_owned(),
                metrics: metrics(&truths, |truth| centres[truth.point]),
            },
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], view: &View) -> Prediction {
        let points = self.answers(outputs).into_iter().map(|point| view.to_source(point));
        Prediction::Points { points: points.collect() }
    }

    fn csv_header(&self) -> Vec<String> {
        match self.count {
            1 => vec!["x".to_owned(), "y".to_owned()],
            count => (0..count).flat_map(|i| [format!("x{i}"), format!("y{i}")]).collect(),
        }
    }

    fn blend(&self, _: &[f32], _: &[Vec<f32>]) -> Result<Vec<f32>> {
        bail!(NO_TTA)
    }

    fn check_tta(&self) -> Result<()> {
        bail!(NO_TTA)
    }
}

const NO_TTA: &str = "test-time augmentation is for labels and numbers, since every pass would move \
                      the points: leave out --tta";

impl Points {
    fn annotated<'a>(&self, sample: Sample<'a>) -> Result<&'a [Option<[f32; 2]>]> {
        let points = sample.annotation.points();
        ensure!(
            points.len() == self.count,
            "the model predicts {} points per image, but the data has {}",
            self.count,
            points.len()
        );
        Ok(points)
    }

    fn answers(&self, outputs: &[f32]) -> Vec<[f32; 2]> {
        let (pairs, _) = outputs.as_chunks::<2>();
        let answer = |output| self.range.map_or(output, |_| answer(output, self.range) as f32);
        pairs.iter().map(|pair| pair.map(answer)).collect()
    }

    /// Each point's mean position in the network's images.
    fn centres(&self, truths: &[Truth]) -> Vec<[f32; 2]> {
        let mut seen = vec![Vec::new(); self.count];
        for truth in truths {
            seen[truth.point].push(truth.placed());
        }
        let centre = |seen: &Vec<[f32; 2]>| {
            [0, 1]
                .map(|axis| mean(seen.iter().map(|point| point[axis].into())).unwrap_or(0.0) as f32)
        };
        seen.iter().map(centre).collect()
    }
}

/// One annotated point of a validation image, which is never cropped or flipped.
struct Truth<'a> {
    image: usize,
    point: usize,
    /// In the file's pixels.
    source: [f32; 2],
    view: &'a View,
}

impl Truth<'_> {
    /// In the network's image.
    fn placed(&self) -> [f32; 2] {
        self.view.to_output(self.source)
    }
}

fn metrics(truths: &[Truth], answer: impl Fn(&Truth) -> [f32; 2]) -> Metrics {
    let distance = |a: [f32; 2], b: [f32; 2]| f64::from(a[0] - b[0]).hypot(f64::from(a[1] - b[1]));
    // Halved, because the mean is over coordinates.
    let squared = |truth: &Truth| distance(answer(truth), truth.placed()).powi(2) / 2.0;
    let pixels = |truth: &Truth| distance(truth.view.to_source(answer(truth)), truth.source);
    Metrics::new([
        ("mse", mean(truths.iter().map(squared)).unwrap_or(0.0)),
        ("pixel_error", mean(truths.iter().map(pixels)).unwrap_or(0.0)),
    ])
}
