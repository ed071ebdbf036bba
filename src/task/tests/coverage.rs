//! Every interval covers the truth, in simulations of few and many images, alone and in groups.

use std::collections::BTreeMap;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::json;

use super::*;
use crate::random::{Generator, Purpose, generator};

/// Images, and how many of them make a group.
const SETS: [(usize, usize); 7] =
    [(10, 1), (30, 1), (100, 1), (1000, 1), (40, 8), (240, 8), (1000, 50)];
const DRAWS: u64 = 200;
/// This many independent images show a model's true scores.
const POPULATION: usize = 100_000;

/// Noise of deviation 1. The images of a group have most of it in common.
struct Noise {
    random: Generator,
    of_group: Vec<f64>,
    next: usize,
}

impl Noise {
    fn normal(&mut self) -> f64 {
        if self.next == self.of_group.len() {
            self.of_group.push(self.random.sample(StandardNormal));
        }
        self.next += 1;
        0.8 * self.of_group[self.next - 1] + 0.6 * self.random.sample::<f64, _>(StandardNormal)
    }
}

/// A model, as what it makes of one random image.
struct Model<Image> {
    spec: TaskSpec,
    image: Image,
}

impl<Image: Fn(&mut Noise, &mut Vec<f32>) -> Annotation> Model<Image> {
    fn scores(&self, seed: u64, images: usize, per_group: usize, has_intervals: bool) -> Scores {
        let random = generator(seed, Purpose::Demo, [images as u64, 0]);
        let mut noise = Noise { random, of_group: Vec::new(), next: 0 };
        let mut outputs = Vec::new();
        let drawn = Images::new((0..images).map(|image| {
            noise.next = 0;
            if image % per_group == 0 {
                noise.of_group.clear();
            }
            (self.image)(&mut noise, &mut outputs)
        }));
        let groups = has_intervals.then(|| Groups::new((0..images).map(|image| image / per_group)));
        self.spec.build().unwrap().measure(&outputs, &drawn.samples(), groups.as_ref()).unwrap()
    }

    /// Each metric's interval, and each class's for its recall, covers in 93% of the draws.
    fn assert_covered(&self, what: &str) {
        let population = self.scores(0, POPULATION, 1, false);
        let recalls = population.breakdown.iter().filter_map(|row| row.metrics.get("recall"));
        let balanced = ("balanced_accuracy", statistics::mean(recalls).unwrap_or(0.0));
        let mut failures = Vec::new();
        for (images, per_group) in SETS {
            let mut tallies = BTreeMap::<_, [f64; 3]>::new();
            let mut count = |name: String, interval: Option<[f64; 2]>, truth: Option<f64>| {
                if let Some(([low, high], truth)) = interval.zip(truth) {
                    assert!(low < high, "{what}: {name} has collapsed");
                    let [draws, covered, width] = tallies.entry(name).or_default();
                    *draws += 1.0;
                    *covered += f64::from((low..=high).contains(&truth));
                    *width += high - low;
                }
            };
            for seed in 1..=DRAWS {
                let scores = self.scores(seed, images, per_group, true);
                for (name, truth) in population.metrics.iter().chain([balanced]) {
                    count(name.into(), scores.intervals.get(name), Some(truth));
                }
                for (row, truth) in scores.breakdown.iter().zip(&population.breakdown) {
                    count(
                        "recall".into(),
                        row.intervals.get("recall"),
                        truth.metrics.get("recall"),
                    );
                }
            }
            assert!(population.metrics.iter().all(|(name, _)| tallies.contains_key(name)));
            for (name, [draws, covered, width]) in tallies {
                let line = format!(
                    "{what}, {images} images in groups of {per_group}: {name} covers {:.3}, {:.3} wide",
                    covered / draws,
                    width / draws
                );
                println!("{line}");
                // An interval that says nothing would cover too.
                let is_vague = (images, per_group) == (1000, 1) && width / draws > 0.3;
                failures.extend((covered < 0.93 * draws || is_vague).then_some(line));
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

fn spec(json: serde_json::Value) -> TaskSpec {
    serde_json::from_value(json).unwrap()
}

#[test]
fn intervals_cover_accuracies_and_recalls() {
    for skill in [1.0, 4.0] {
        let labels = ["a", "b", "c"];
        let image = move |noise: &mut Noise, outputs: &mut Vec<f32>| {
            // The classes have 69%, 24% and 7% of the images, and the rarer are the harder.
            let draw = noise.normal();
            let class = usize::from(draw > 0.5) + usize::from(draw > 1.5);
            let lead =
                |other| if other == class { skill * (1.0 - 0.2 * class as f64) } else { 0.0 };
            outputs.extend((0..3).map(|other| (lead(other) + noise.normal()) as f32));
            Annotation::Labels(vec![labels[class].into()])
        };
        let spec = spec(json!({"single-label": {"labels": labels, "label_smoothing": 0.0}}));
        Model { spec, image }.assert_covered(&format!("skill {skill}"));
    }
}

#[test]
fn intervals_cover_the_metrics_of_several_labels() {
    // The last has many labels, each on 7% of the images.
    for (count, rarity, skill) in [(3, 0.5, 1.0), (3, 0.5, 4.5), (12, 1.5, 2.0)] {
        let labels: Vec<_> = (0..count).map(|label| format!("{label:02}")).collect();
        let spec = spec(json!({"multi-label": {"labels": labels, "threshold": 0.5}}));
        let image = move |noise: &mut Noise, outputs: &mut Vec<f32>| {
            let present = labels.iter().filter(|_| {
                let has = noise.normal() > rarity;
                outputs.push((skill * (f64::from(has) - 0.6) + noise.normal()) as f32);
                has
            });
            Annotation::Labels(present.cloned().collect())
        };
        let what = format!("{count} labels, skill {skill}");
        Model { spec, image }.assert_covered(&what);
    }
}

#[test]
fn intervals_cover_the_errors_of_points() {
    // Some images are much harder than others, which gives the errors a long tail.
    let image = |noise: &mut Noise, outputs: &mut Vec<f32>| {
        let difficulty = 0.003 * (0.4 * noise.normal()).exp();
        outputs.extend([(); 2].map(|()| (difficulty * noise.normal()) as f32));
        Annotation::Points(vec![Some([320.0, 240.0])])
    };
    let spec = spec(json!({"points": {"count": 1, "y_range": null}}));
    Model { spec, image }.assert_covered("points");
}

#[test]
fn intervals_cover_the_errors_of_values() {
    let image = |noise: &mut Noise, outputs: &mut Vec<f32>| {
        let value = noise.normal();
        outputs.push((value + 0.5 * noise.normal()) as f32);
        Annotation::Values(vec![value])
    };
    let column = json!({"name": "price", "centre": 0.0, "scale": 10.0});
    let spec = spec(json!({"values": {"columns": [column], "bounded": false}}));
    Model { spec, image }.assert_covered("values");
}
