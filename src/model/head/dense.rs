//! A head's dense layer, with an optional BatchNorm and dropout before it.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Init, VarBuilder};
use rand::RngExt;

use crate::kernels::{BatchNorm, Kernels, Parameter, Role};
use crate::model::weights::{he_normal, norm, variable};
use crate::random::Generator;

/// Its tensors are stored under `head.bnN` and `head.fcN`, for the layer numbered N.
pub struct Dense {
    pub norm: Option<BatchNorm>,
    dropout: f32,
    weight: Parameter,
    bias: Option<Parameter>,
}

impl Dense {
    /// Makes a layer of the book's head, which starts with random weights and has no bias.
    pub fn normalised(
        number: usize,
        inputs: usize,
        outputs: usize,
        dropout: f32,
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let part = |name| source.pp(format!("head.{name}{number}"));
        Ok(Self {
            norm: Some(norm(&part("bn"), inputs, 1e-3, device)?),
            dropout,
            weight: variable(
                &part("fc"),
                (outputs, inputs),
                "weight",
                Role::Matrix,
                he_normal(inputs),
                device,
            )?,
            bias: None,
        })
    }

    /// Makes the layer of a head that has only one. It starts at zero, so it has no random answers
    /// to unlearn.
    pub fn affine(
        inputs: usize,
        outputs: usize,
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let source = source.pp("head.fc1");
        let zero = Init::Const(0.0);
        Ok(Self {
            norm: None,
            dropout: 0.0,
            weight: variable(&source, (outputs, inputs), "weight", Role::Matrix, zero, device)?,
            bias: Some(variable(&source, outputs, "bias", Role::Offset, zero, device)?),
        })
    }

    pub fn set_weight(&mut self, values: &Tensor) -> Result<()> {
        let weight = &self.weight.value;
        Ok(weight.slice_set(&values.contiguous()?.to_device(weight.device())?, 0, 0)?)
    }

    pub fn set_bias(&mut self, values: &[f32]) -> Result<()> {
        if let Some(Parameter { value, .. }) = &self.bias {
            value.slice_set(&Tensor::new(values, value.device())?, 0, 0)?;
        }
        Ok(())
    }

    /// Draws the dropout mask for `count` images, if this layer has dropout.
    pub fn mask(&self, count: usize, generator: &mut Generator) -> Result<Option<Tensor>> {
        if self.dropout == 0.0 {
            return Ok(None);
        }
        let inputs = self.weight.value.dim(1)?;
        let survivor = 1.0 / (1.0 - self.dropout);
        let draws = generator.random_iter::<f32>().take(inputs * count);
        let mask = draws.map(|draw| f32::from(draw >= self.dropout) * survivor);
        Ok(Some(Tensor::from_vec(mask.collect(), (inputs, count), &Device::Cpu)?))
    }

    /// Takes and returns features x N. In that order neither the normalisation nor the weights'
    /// gradient needs a transposed copy.
    pub fn forward(
        &self,
        kernels: &dyn Kernels,
        input: &Tensor,
        training: bool,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        let mut values = input.clone();
        if let Some(norm) = &self.norm {
            // The statistics of a single image would write NaN into the running variance.
            values = kernels.normalise_features(norm, input, training && input.dim(1)? > 1)?;
        }
        if let Some(mask) = mask {
            values = (&values * mask)?;
        }
        let products = self.weight.value.matmul(&values)?;
        Ok(match &self.bias {
            Some(bias) => products.broadcast_add(&bias.value.unsqueeze(1)?)?,
            None => products,
        })
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let norm = self.norm.iter().flat_map(|norm| [&norm.scale, &norm.shift]);
        norm.chain([&self.weight]).chain(&self.bias)
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let norm = self.norm.iter_mut().flat_map(|norm| [&mut norm.scale, &mut norm.shift]);
        norm.chain([&mut self.weight]).chain(&mut self.bias)
    }
}
