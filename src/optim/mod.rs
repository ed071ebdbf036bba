//! AdamW over layer groups, as fastai computes it.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::Tensor;

use crate::kernels::{Role, Update};
use crate::model::{Adjustment, GROUPS, Learning, Model, Tensors, overwrite};

const BETA2: f32 = 0.99;
/// The stored names of a parameter's two moments end in these.
const MOMENTS: [&str; 2] = ["mean", "square"];

/// The optimiser's settings that stay the same through a run.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    pub weight_decay: f32,
    pub epsilon: f32,
}

impl Default for Constants {
    /// These are fastai's defaults.
    fn default() -> Self {
        Self { weight_decay: 0.01, epsilon: 1e-5 }
    }
}

/// The optimiser's settings for one step.
#[derive(Clone, Copy, Debug)]
pub struct Hyperparameters {
    /// There is a rate for each layer group: early body, late body, head.
    pub rates: [f32; GROUPS],
    pub beta1: f32,
}

/// The optimiser of one stage. Unlike candle's, its state can be saved.
pub struct AdamW {
    learning: Learning,
    /// The two moments of each parameter that learns, by its name.
    moments: BTreeMap<String, [Tensor; 2]>,
    /// The layer group and the role of each such parameter, in the model's order.
    groups: Vec<(usize, Role)>,
    constants: Constants,
    steps: u64,
}

impl AdamW {
    pub fn new(model: &Model, learning: Learning, constants: Constants) -> Result<Self> {
        let moments = model.parameters(learning).map(|parameter| {
            let zeros = || parameter.value.zeros_like();
            Ok((parameter.name.clone(), [zeros()?, zeros()?]))
        });
        let moments = moments.collect::<Result<_>>()?;
        Ok(Self { learning, moments, groups: model.groups(learning), constants, steps: 0 })
    }

    /// Counts a step, and gives what [`Model::learn`] needs to take it.
    pub fn next_step(
        &mut self,
        Hyperparameters { rates, beta1 }: Hyperparameters,
    ) -> Result<Adjustment<'_>> {
        self.steps += 1;
        let update = |&(group, role): &(usize, Role)| Update {
            rate: rates[group],
            weight_decay: if role.decays() { self.constants.weight_decay } else { 0.0 },
            beta1,
            beta2: BETA2,
            epsilon: self.constants.epsilon,
            step: self.steps,
        };
        let updates = Update::table(&self.groups.iter().map(update).collect::<Vec<_>>())?;
        Ok(Adjustment { learning: self.learning, moments: &self.moments, updates, reader: None })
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
        overwrite(self.named(), tensors)?;
        self.steps = steps;
        Ok(())
    }
}
