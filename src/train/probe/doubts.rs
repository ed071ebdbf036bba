//! Training labels that a probe contradicts when it has not learnt from their images.

use serde::{Deserialize, Serialize};

use crate::data::View;
use crate::train::link::Link;

/// Another class must lead the given one by this much, in scores that run from 0 to 1. Wrong labels
/// make calibrated probabilities modest, so those would hide what is looked for.
const LEAD: f32 = 0.2;
/// Of several labels, one is doubted where its probability is this far from the truth. A small or
/// hidden thing is easily missed though it is there, so a given label takes more.
const FIRM_YES: f64 = 0.95;
const FIRM_NO: f64 = 0.005;

/// A label that an image probably has and is not given, or is given and probably lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    pub item: usize,
    pub view: View,
    pub label: usize,
    pub is_given: bool,
    pub probability: f64,
}

/// Finds the doubtful labels of one image, from the regression's `scores` and the `outputs` made of
/// them. A masked target is NaN.
pub fn of_image(
    link: Link,
    item: usize,
    view: &View,
    scores: &[f32],
    outputs: &[f32],
    targets: &[f32],
) -> Vec<Doubt> {
    let probabilities = link.answers(outputs);
    let is_given = |label: usize| targets[label] > 0.5;
    let labels = 0..scores.len();
    let doubted: Vec<_> = match link {
        Link::Softmax => {
            let best = labels.clone().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
            let pair = best.zip(labels.clone().find(|&label| is_given(label)));
            Vec::from_iter(
                pair.filter(|&(best, given)| scores[best] - scores[given] >= LEAD).map(|it| it.0),
            )
        }
        _ => labels
            .filter(|&label| match is_given(label) {
                true => probabilities[label] <= FIRM_NO,
                false => probabilities[label] >= FIRM_YES && !targets[label].is_nan(),
            })
            .collect(),
    };
    let doubt = |label| Doubt {
        item,
        view: view.clone(),
        label,
        is_given: is_given(label),
        probability: probabilities[label],
    };
    doubted.into_iter().map(doubt).collect()
}

impl Doubt {
    /// How far the probability is from the given label, from 0 to 1.
    pub fn strength(&self) -> f64 {
        (f64::from(self.is_given) - self.probability).abs()
    }
}
