//! A transformer's layers: cuBLAS multiplies, and small kernels of ours do the rest. Candle's would
//! not serve, since a build that also runs on older cards has none for bf16.

mod attention;
mod branch;
mod embedding;
mod matrix;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use candle_core::{DType, Tensor, TensorId};

use super::Gpu;
use crate::kernels::{Layer, Linear, Map, Parameter, Phase};
use crate::size::Size;
use matrix::{Matrix, PACK};

/// What a [`Map`] holds after a transformer's layer. A gradient is a bare tensor like `stream`.
pub struct Tokens {
    /// N x tokens x channels, in f32.
    pub stream: Tensor,
    /// While training, the layer's input and what a branch keeps.
    tape: Option<(Map, Option<branch::Kept>)>,
}

impl Tokens {
    /// Begins a pass at `stream`. It has no tape, since no layer before it learns.
    pub fn start(stream: &Tensor) -> Result<Map> {
        Ok(Map::new(Self { stream: stream.contiguous()?, tape: None }))
    }

    fn of(map: &Map) -> &Tensor {
        &map.open::<Self>().stream
    }
}

pub struct Transformer {
    /// Caches matrices that follow from a parameter and, for the positions, from the grid. Each is
    /// kept with the parameter's revision.
    derived: HashMap<(TensorId, Option<Size>), (u64, Matrix)>,
    /// A row of ones, as long as the longest sum so far.
    ones: Option<Matrix>,
    gpu: Arc<Gpu>,
}

impl Transformer {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { derived: HashMap::new(), ones: None, gpu }
    }

    pub fn forward(&mut self, layer: &Layer, input: &Map, phase: Phase) -> Result<Map> {
        let (stream, kept) = match layer {
            Layer::Embed(embedding) => (self.embed(embedding, input.open())?, None),
            Layer::Branch(branch) => {
                let (stream, kept) = self.branch(branch, Tokens::of(input))?;
                (stream, Some(kept))
            }
            Layer::Norm(norm) => (self.normalise(norm, Tokens::of(input))?, None),
            Layer::Conv(_) => bail!("a transformer has no convolution"),
        };
        Ok(Map::new(Tokens {
            stream,
            tape: (phase != Phase::Infer).then(|| (input.clone(), kept)),
        }))
    }

    /// Sets the gradients of the parameters that learn, and gives that of any tokens that it read.
    pub fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Tensor,
        phase: Phase,
    ) -> Result<Option<Tensor>> {
        let tape = output.open::<Tokens>().tape.as_ref();
        let (input, kept) = tape.context("this map was not made for training")?;
        Ok(match (&mut *layer, kept) {
            (Layer::Branch(branch), Some(kept)) => {
                Some(self.branch_backward(branch, Tokens::of(input), kept, &gradient, phase)?)
            }
            (Layer::Norm(norm), _) => {
                Some(self.normalise_backward(norm, Tokens::of(input), &gradient)?)
            }
            _ if phase == Phase::Unfrozen => {
                self.embed_backward(layer, input.open(), gradient)?;
                None
            }
            _ => None,
        })
    }

    /// A layer's weights in the GPU's precision.
    fn weights(&mut self, Linear { weight, .. }: &Linear) -> Result<Matrix> {
        self.derived(weight, None, |gpu| Matrix::rounded(gpu, &weight.value))
    }

    fn derived(
        &mut self,
        parameter: &Parameter,
        grid: Option<Size>,
        derive: impl FnOnce(&Gpu) -> Result<Matrix>,
    ) -> Result<Matrix> {
        let key = (parameter.value.id(), grid);
        let kept = self.derived.remove(&key).filter(|kept| kept.0 == parameter.revision);
        let matrix = kept.map_or_else(|| derive(&self.gpu), |kept| Ok(kept.1))?;
        self.derived.insert(key, (parameter.revision, matrix.clone()));
        Ok(matrix)
    }

    fn column_sums(&mut self, matrix: &Matrix) -> Result<Tensor> {
        let mut ones = match self.ones.take().filter(|ones| ones.columns >= matrix.rows) {
            Some(ones) => ones,
            None => Matrix::rounded(
                &self.gpu,
                &Tensor::ones(matrix.rows.next_multiple_of(PACK), DType::F32, self.gpu.device())?,
            )?,
        };
        self.ones = Some(ones.clone());
        ones.columns = matrix.rows;
        Ok(ones.times_exactly(&self.gpu, matrix)?.flatten_all()?)
    }
}
