//! A last look at some training images, once the weights are final. It calibrates the probabilities
//! again, and finds what the model is familiar with.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use candle_core::Tensor;

use super::inputs::Inputs;
use super::link::Link;
use super::probe::{Doubt, targets_or_nan};
use super::{Doubted, Familiar, Learner, Scored};
use crate::data::Pass;
use crate::model::{HeadKind, Model};

/// The images that a model remembers. With many labels it takes more, to have some of each.
const FEWEST_EXAMPLES: usize = 400;
const MOST_EXAMPLES: usize = 1024;
const EXAMPLES_PER_OUTPUT: usize = 4;

/// Finds the factor that calibrates the outputs, from `unseen` images that no weight has learnt
/// from.
pub(super) fn rescaling(
    learner: &Learner,
    model: &mut Model,
    inputs: &Inputs,
    unseen: &[usize],
) -> Result<f64> {
    if unseen.is_empty() || !learner.has_labels() || learner.network.head != HeadKind::Linear {
        return Ok(1.0);
    }
    let seen = inputs.outputs(learner, model, unseen, |_, _| Ok(()))?;
    let targets = targets_or_nan(&learner.task.targets(&seen.samples())?.cells)?;
    let outputs: Vec<_> = seen.outputs.chunks(learner.task.outputs()).map(<[_]>::to_vec).collect();
    Ok(Link::of(learner.spec).rescale(&outputs, &targets))
}

/// Chooses the images that the model remembers: the `unseen` ones, some of each label, and others
/// at even steps through the training side, which is often sorted.
pub(super) fn familiar(
    learner: &Learner,
    model: &mut Model,
    inputs: &Inputs,
    unseen: &[usize],
) -> Result<Familiar> {
    let wanted =
        (EXAMPLES_PER_OUTPUT * learner.task.outputs()).clamp(FEWEST_EXAMPLES, MOST_EXAMPLES);
    let others = learner.dataset.train.iter().filter(|item| unseen.binary_search(item).is_err());
    let others: Vec<_> = others.copied().collect();
    let room = wanted.saturating_sub(unseen.len());
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for &item in &others {
        let labels = learner.dataset.items[item].annotation.labels();
        labels.iter().for_each(|label| by_label.entry(label).or_default().push(item));
    }
    // Without its own examples, a rare label such as a defect would pass for a stranger.
    let each = (room / 2 / by_label.len().max(1)).max(1);
    let mut chosen: BTreeSet<_> =
        by_label.values().flat_map(|own| spread(own, each)).take(room).collect();
    let rest: Vec<_> = others.into_iter().filter(|item| !chosen.contains(item)).collect();
    chosen.extend(spread(&rest, room - chosen.len()));
    let items: Vec<_> = unseen.iter().copied().chain(chosen).collect();

    let mut embeddings = Vec::new();
    for items in items.chunks(learner.batch_size()) {
        let features = match inputs {
            Inputs::Features(features) => features.of(items)?,
            Inputs::Images { .. } => {
                let loaded = inputs.load(items, Pass::Valid)?;
                let batch = loaded.open(model)?.0;
                model.features(&batch)?
            }
        };
        embeddings.push(model.embedding(&features)?);
    }
    let clusters: Vec<_> = items.iter().map(|&item| learner.dataset.clusters[item]).collect();
    Familiar::new(&Tensor::cat(&embeddings, 0)?, &clusters, unseen.len())
}

/// Turns `doubts` into the records that a run keeps, strongest first.
pub(super) fn doubted(learner: &Learner, mut doubts: Vec<Doubt>) -> Vec<Doubted> {
    doubts.sort_by(|a, b| b.strength().total_cmp(&a.strength()));
    let doubted = |Doubt { item, view, label, is_given, probability }| {
        let mut image = Scored::new(&learner.dataset.items[item], view);
        image.identify(learner.dataset, item);
        Doubted { image, label, is_given, probability }
    };
    doubts.into_iter().map(doubted).collect()
}

/// At most `count` of `items`, evenly spaced.
fn spread(items: &[usize], count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(items.len());
    (0..count).map(move |index| items[index * items.len() / count])
}
