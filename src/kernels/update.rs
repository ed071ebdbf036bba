//! The settings of an AdamW update, as the kernels read them.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use candle_core::{Device, Tensor};

use super::Parameter;

/// A parameter that is to be updated, with Adam's two moments: the running means of the gradient
/// and of its square.
pub type Tracked<'a> = (&'a mut Parameter, &'a [Tensor; 2]);

/// One AdamW update of one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub rate: f32,
    pub weight_decay: f32,
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    /// The first step is 1.
    pub step: u64,
}

/// `value` becomes `kept * value - rate * mean / (sqrt(square * unbias) +
/// epsilon)`, once the two moments have moved. `rate` and `unbias` include Adam's bias correction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Factors {
    pub beta1: f32,
    pub beta2: f32,
    pub kept: f32,
    pub rate: f32,
    pub unbias: f32,
    pub epsilon: f32,
}

impl Update {
    /// Makes a tensor with a row for each update. A recorded GPU graph can read new values from a
    /// tensor, while a plain number would be fixed in it.
    pub fn table(updates: &[Self]) -> Result<Tensor> {
        let rows: Vec<_> = updates.iter().map(Self::factors).collect();
        Ok(Tensor::from_slice(
            bytemuck::cast_slice::<_, f32>(&rows),
            (rows.len(), ()),
            &Device::Cpu,
        )?)
    }

    fn factors(&self) -> Factors {
        let Self { rate, weight_decay, beta1, beta2, epsilon, step } = *self;
        let [first, second] =
            [beta1, beta2].map(|beta| (1.0 - f64::from(beta).powf(step as f64)) as f32);
        let kept = 1.0 - rate * weight_decay;
        Factors { beta1, beta2, kept, rate: rate / first, unbias: second.recip(), epsilon }
    }
}

impl Factors {
    /// Reads the rows of an [`Update::table`] back.
    pub fn of(table: &Tensor) -> Result<Vec<Self>> {
        Ok(bytemuck::cast_slice(&table.flatten_all()?.to_vec1::<f32>()?).to_vec())
    }
}
