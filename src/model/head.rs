//! The book's head, in ordinary candle under autograd.

use anyhow::{Context, Result};
use candle_core::{Device, ModuleT, Tensor, Var};
use candle_nn::{BatchNorm, VarBuilder};
use rand::Rng;

use super::weights;
use crate::kernels::{Norm, Parameter, concat_pool};
use crate::random::Generator;

const HIDDEN: usize = 512;

/// The largest and the mean value of each channel, then two layers with a ReLU between them.
pub struct Head {
    layers: [Layer; 2],
}

/// Normalise, drop out, multiply.
struct Layer {
    norm: Norm,
    dropout: f32,
    weight: Parameter,
}

impl Head {
    pub fn new(
        features: usize,
        outputs: usize,
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        Self::with_shape([2 * features, HIDDEN, outputs], [0.25, 0.5], source, device)
    }

    pub fn with_shape(
        widths: [usize; 3],
        dropouts: [f32; 2],
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let layer = |index: usize| -> Result<Layer> {
            let (inputs, outputs) = (widths[index], widths[index + 1]);
            let part = |name| source.pp(format!("head.{name}{}", index + 1));
            let init = weights::he_normal(inputs);
            Ok(Layer {
                norm: weights::norm(&part("bn"), inputs, 1e-3, device)?,
                dropout: dropouts[index],
                weight: weights::variable(&part("fc"), (outputs, inputs), "weight", init, device)?,
            })
        };
        let layers = [layer(0)?, layer(1)?];
        Ok(Self { layers })
    }

    /// N x H x W x features into N x outputs, with running statistics and no dropout.
    pub fn infer(&self, map: &Tensor) -> Result<Tensor> {
        Ok(self.layers(&concat_pool::forward(map)?, None)?.detach())
    }

    /// Sets the gradients of the head's parameters, and returns the loss and the map's gradient.
    pub fn learn(
        &mut self,
        map: Tensor,
        dropout: &mut Generator,
        loss: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let pooled = Var::from_tensor(&concat_pool::forward(&map)?)?;
        let loss = loss(&self.layers(&pooled, Some(dropout))?)?;
        let mut gradients = loss.backward()?;
        for parameter in self.parameters_mut() {
            parameter.gradient = gradients.remove(&parameter.value);
        }
        let gradient = gradients.get(&pooled).context("the loss ignores the model")?;
        Ok((loss, concat_pool::backward(map, &pooled, gradient)?))
    }

    /// With a generator for dropout, it is training.
    fn layers(&self, pooled: &Tensor, mut dropout: Option<&mut Generator>) -> Result<Tensor> {
        let hidden = self.layers[0].forward(&pooled.t()?, dropout.as_deref_mut())?;
        Ok(self.layers[1].forward(&hidden.relu()?, dropout)?.t()?.contiguous()?)
    }

    pub fn norms(&self) -> impl Iterator<Item = &Norm> {
        self.layers.iter().map(|layer| &layer.norm)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let layers = self.layers.iter();
        layers.flat_map(|layer| [&layer.norm.scale, &layer.norm.shift, &layer.weight])
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let layers = self.layers.iter_mut();
        layers.flat_map(|layer| [&mut layer.norm.scale, &mut layer.norm.shift, &mut layer.weight])
    }
}

impl Layer {
    /// Takes and returns features x N. In that order neither the normalisation nor the weights'
    /// gradient needs a transposed copy.
    fn forward(&self, input: &Tensor, dropout: Option<&mut Generator>) -> Result<Tensor> {
        let norm = BatchNorm::new_with_momentum(
            input.dim(0)?,
            self.norm.running_mean.clone(),
            self.norm.running_variance.clone(),
            self.norm.scale.value.clone(),
            self.norm.shift.value.clone(),
            Norm::EPSILON,
            Norm::MOMENTUM,
        )?;
        // The statistics of a single image would write NaN into the running variance.
        let training = dropout.is_some() && input.dim(1)? > 1;
        let mut values = norm.forward_t(&input.t()?, training)?.t()?;
        if let Some(generator) = dropout {
            let survivor = 1.0 / (1.0 - self.dropout);
            let draws = generator.random_iter::<f32>().take(values.elem_count());
            let mask = draws.map(|draw| f32::from(draw >= self.dropout) * survivor);
            values =
                (&values * Tensor::from_vec(mask.collect(), values.shape(), values.device())?)?;
        }
        Ok(self.weight.value.matmul(&values)?)
    }
}
