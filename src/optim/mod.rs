//! AdamW over layer groups, as fastai computes it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;

use crate::kernels::Update;
use crate::model::{GROUPS, Learning, Model, Tensors, on_pool};

const BETA2: f32 = 0.99;
const EPSILON: f32 = 1e-5;
/// The stored names of a parameter's two moments end in these.
const MOMENTS: [&str; 2] = ["mean", "square"];

/// The optimiser of one stage. Unlike candle's, its state can be saved.
pub struct AdamW {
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
        Ok(Self { moments: moments.collect::<Result<_>>()?, weight_decay, steps: 0 })
    }

    /// Applies the gradients that [`Model::learn`] left, with a rate for each layer group.
    pub fn step(&mut self, model: &mut Model, rates: [f32; GROUPS], beta1: f32) -> Result<()> {
        self.steps += 1;
        let (kernels, parameters) = model.for_update();
        on_pool(|| {
            for (group, parameter) in parameters {
                let Some(moments) = self.moments.get(&parameter.name) else {
                    continue;
                };
                // Scales, shifts and biases do not decay.
                let decays = parameter.value.rank() > 1;
                let update = Update {
                    rate: rates[group],
                    weight_decay: if decays { self.weight_decay } else { 0.0 },
                    beta1,
                    beta2: BETA2,
                    epsilon: EPSILON,
                    step: self.steps,
                };
                kernels.update(parameter, moments, update)?;
            }
            Ok(())
        })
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
