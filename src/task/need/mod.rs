//! A threshold for one label that keeps a least recall or precision on new images.

mod choice;
mod risk;
mod threshold;

use anyhow::{Context, Result, ensure};

use super::loss::{sigmoid, softmax};
use super::multi_label::Columns;
use super::vocabulary::{Vocabulary, list};
use super::{Counts, Evidence, TaskSpec};
use crate::data::TaskKind;

pub use choice::Shortfall;
pub use threshold::{Need, NeedThreshold, Share};

/// The threshold for a need, and what it costs on the images that chose it.
pub struct NeedSweep {
    pub chosen: NeedThreshold,
    /// Why the need cannot be promised.
    pub shortfall: Option<Shortfall>,
    /// How the model's answers fare as they are.
    pub current: Effect,
    /// How they fare with the chosen threshold.
    pub best: Effect,
    /// Each way in which new images may be unlike these.
    pub caveats: Vec<String>,
    /// The task with the chosen threshold.
    pub tuned: TaskSpec,
}

/// How a model's answers fare for one label.
pub struct Effect {
    pub counts: Counts,
    /// Only a single-label model has one. Its other classes gain the images that the label loses,
    /// and the reverse.
    pub accuracy: Option<f64>,
}

impl NeedSweep {
    pub fn new(spec: &TaskSpec, evidence: &Evidence, label: &str, need: Need) -> Result<Self> {
        let index = spec.label_index(label)?;
        let Evidence { outputs, samples, groups, .. } = evidence;
        let width = spec.labels().len();
        super::check_outputs(outputs, samples.len(), width)?;

        let columns = Columns::new(&Vocabulary::new(spec.labels())?, outputs, samples)?;
        let probabilities = outputs.chunks(width).map(|logits| match spec.kind() {
            TaskKind::SingleLabel => softmax(logits)[index],
            _ => sigmoid(logits[index]),
        });
        let images = probabilities.zip(columns.present(index).iter().copied());
        let choice = choice::choose(need, images, groups).with_context(|| {
            format!("no validation image has {label:?}; name images that do with --data DIR")
        })?;
        let chosen = NeedThreshold {
            label: label.to_owned(),
            threshold: choice.threshold.try_into()?,
            need,
            promised: choice.shortfall.is_none(),
            images: evidence.id.clone(),
        };
        let tuned = spec.with_need(chosen.clone());
        let effect = |spec: &TaskSpec| -> Result<Effect> {
            let scores = spec.build()?.measure(outputs, samples, None)?;
            let counts = scores.breakdown[index].counts;
            Ok(Effect { counts, accuracy: scores.metrics.get("accuracy") })
        };
        Ok(Self {
            chosen,
            shortfall: choice.shortfall,
            current: effect(spec)?,
            best: effect(&tuned)?,
            caveats: caveats(evidence),
            tuned,
        })
    }
}

fn caveats(evidence: &Evidence) -> Vec<String> {
    let one_group = evidence.groups.is_dissolved().then(|| {
        "all these images are of one group, so the threshold holds for that group alone".to_owned()
    });
    let seen = evidence.is_seen.iter().filter(|&&is_seen| is_seen).count();
    let seen = (seen > 0).then(|| {
        format!(
            "{seen} of these images are of a group that training has too, so the threshold may \
             not hold for new groups"
        )
    });
    one_group.into_iter().chain(seen).collect()
}

impl TaskSpec {
    /// The thresholds that were chosen for a need. They take precedence over any other.
    pub fn needs(&self) -> &[NeedThreshold] {
        match self {
            Self::MultiLabel { needs, .. } => needs,
            Self::SingleLabel { need, .. } => need.as_slice(),
            _ => &[],
        }
    }

    /// The output and the threshold of each of [`Self::needs`].
    pub(super) fn need_thresholds(&self) -> Result<Vec<(usize, f64)>> {
        let located =
            |need: &NeedThreshold| Ok((self.label_index(&need.label)?, need.threshold.get()));
        self.needs().iter().map(located).collect()
    }

    pub fn without_needs(&self) -> Self {
        let mut spec = self.clone();
        match &mut spec {
            Self::MultiLabel { needs, .. } => needs.clear(),
            Self::SingleLabel { need, .. } => *need = None,
            _ => {}
        }
        spec
    }

    /// A single-label task keeps only this need: an image that passed the thresholds of two
    /// classes would have to break the promise for one of them.
    fn with_need(&self, chosen: NeedThreshold) -> Self {
        let mut spec = self.clone();
        match &mut spec {
            Self::MultiLabel { needs, .. } => {
                needs.retain(|earlier| earlier.label != chosen.label);
                needs.push(chosen);
            }
            Self::SingleLabel { need, .. } => *need = Some(chosen),
            _ => {}
        }
        spec
    }

    /// The output that belongs to `label`.
    pub fn label_index(&self, label: &str) -> Result<usize> {
        let labels = self.labels();
        ensure!(!labels.is_empty(), "a {} model has no labels, and so no threshold", self.kind());
        labels.iter().position(|name| name == label).with_context(|| {
            let mut nearest = labels.to_vec();
            nearest.sort_by_cached_key(|name| strsim::levenshtein(name, label));
            format!("the model has no label {label:?}, only {}", list(&nearest))
        })
    }
}
