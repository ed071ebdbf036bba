//! AdamW over layer groups, as fastai computes it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;

use crate::kernels::{Input, Parameter, Pending, Update};
use crate::model::{Adjustment, GROUPS, Learning, Loss, Model, Tensors};

const BETA2: f32 = 0.99;
const EPSILON: f32 = 1e-5;
/// The stored names of a parameter's two moments end in these.
const MOMENTS: [&str; 2] = ["mean", "square"];

/// The optimiser's settings for one step.
#[derive(Clone, Copy, Debug)]
pub struct Hyperparameters {
    /// By layer group: early body, late body, head.
    pub rates: [f32; GROUPS],
    pub beta1: f32,
}

/// What one step learns from.
pub struct Example<'a> {
    /// Images or, where only the head learns, their features.
    pub batch: Input<'a>,
    pub targets: Tensor,
    pub loss: &'a Loss<'a>,
    /// Counts through the whole run, and seeds dropout.
    pub step: u64,
}

/// The optimiser of one stage. Unlike candle's, its state can be saved.
pub struct AdamW {
    learning: Learning,
    /// Of each parameter that learns, by its name.
    moments: BTreeMap<String, [Tensor; 2]>,
    weight_decay: f32,
    steps: u64,
}

impl AdamW {
    pub fn new(model: &Model, learning: Learning, weight_decay: f32) -> Result<Self> {
        let moments = model.parameters(learning).map(|parameter| {
            let zeros = || parameter.value.zeros_like();
            Ok((parameter.name.clone(), [zeros()?, zeros()?]))
        });
        Ok(Self { learning, moments: moments.collect::<Result<_>>()?, weight_decay, steps: 0 })
    }

    /// Takes one step, and gives the loss before it. A CPU calls `before_update` between the
    /// backward pass and the first change to a weight or a moment.
    pub fn step(
        &mut self,
        model: &mut Model,
        Example { batch, targets, loss, step }: Example,
        Hyperparameters { rates, beta1 }: Hyperparameters,
        mut before_update: impl FnMut() + Send,
    ) -> Result<Pending> {
        self.steps += 1;
        let update = &|parameter: &Parameter, group: usize| Update {
            rate: rates[group],
            // Scales, shifts and biases do not decay.
            weight_decay: if parameter.value.rank() > 1 { self.weight_decay } else { 0.0 },
            beta1,
            beta2: BETA2,
            epsilon: EPSILON,
            step: self.steps,
        };
        let (learning, moments, before) = (self.learning, &self.moments, &mut before_update);
        model.learn((batch, targets), loss, step, Adjustment { learning, moments, update, before })
    }

    fn named(&self) -> impl Iterator<Item = (String, &Tensor)> {
        self.moments.iter().flat_map(|(name, moments)| {
            MOMENTS.iter().map(move |moment| format!("{name}.{moment}")).zip(moments)
        })
    }

    /// The moments themselves, which the next step changes.
    pub fn live_tensors(&self) -> Tensors {
        self.named().map(|(name, moment)| (name, moment.clone())).collect()
    }

    /// Takes up where an optimiser with these [`Self::live_tensors`] was after `steps` steps.
    pub fn restore(&mut self, tensors: &Tensors, steps: u64) -> Result<()> {
        for (name, moment) in self.named() {
            let stored = tensors.get(&name).with_context(|| format!("{name} is missing"))?;
            ensure!(stored.shape() == moment.shape(), "{name} has the wrong shape");
            moment.slice_set(&stored.to_device(moment.device())?, 0, 0)?;
        }
        self.steps = steps;
        Ok(())
    }
}
