//! Loading or drawing a model's tensors, and the layout that they are stored in.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{DType, Device, Shape, Tensor, Var};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::kernels::{BatchNorm, Conv, Embedding, Parameter, Role, transpose};
use crate::random::{Purpose, generator};

/// Tensors by name: f32, on the CPU, the body under torchvision's or timm's names and shapes.
pub type Tensors = BTreeMap<String, Tensor>;

/// Offers a whole model's stored tensors.
pub fn stored(tensors: &Tensors) -> VarBuilder<'static> {
    let tensors = tensors.clone().into_iter().collect();
    VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu)
}

/// Draws fresh tensors from `seed`, which candle's own generator cannot take on a CPU.
pub fn seeded(seed: u64) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Seeded(seed)), DType::F32, Device::Cpu)
}

struct Seeded(u64);

impl SimpleBackend for Seeded {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let Init::Randn { mean, stdev } = init else {
            return Ok(init.var(shape, dtype, device)?.as_detached_tensor());
        };
        let position = [xxhash_rust::xxh3::xxh3_64(name.as_bytes()), 0];
        let draws = generator(self.0, Purpose::Weights, position).sample_iter(StandardNormal);
        let values = draws.map(|draw: f32| mean as f32 + stdev as f32 * draw);
        Tensor::from_vec(values.take(shape.elem_count()).collect(), shape, device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("cannot draw {name} without its shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

/// He's initialisation, which keeps the variance across a ReLU.
pub fn he_normal(fan: usize) -> Init {
    let stdev = (2.0 / fan as f64).sqrt();
    Init::Randn { mean: 0.0, stdev }
}

/// Loads `weight` or `bias` as a tensor of our own that autograd tracks.
pub fn variable(
    source: &VarBuilder,
    shape: impl Into<Shape>,
    name: &str,
    role: Role,
    init: Init,
    device: &Device,
) -> Result<Parameter> {
    let value = source.get_with_hints(shape, name, init)?.to_device(device)?;
    let value = Var::from_tensor(&value.detach())?.into_inner();
    Ok(Parameter::new(format!("{}.{name}", source.prefix()), role, value))
}

pub fn norm(
    source: &VarBuilder,
    channels: usize,
    shift: f64,
    device: &Device,
) -> Result<BatchNorm> {
    let load =
        |name, start| variable(source, channels, name, Role::Norm, Init::Const(start), device);
    Ok(BatchNorm {
        scale: load("weight", 1.0)?,
        shift: load("bias", shift)?,
        running_mean: load("running_mean", 0.0)?.value,
        running_variance: load("running_var", 1.0)?.value,
        pinned: false,
    })
}

/// Loads a convolution's weights from PyTorch's layout into the kernels'.
pub fn convolution(source: &VarBuilder, conv: Conv, device: &Device) -> Result<Parameter> {
    let Conv { inputs, outputs, kernel, .. } = conv;
    let init = he_normal(outputs * kernel * kernel);
    let stored = source.get_with_hints((outputs, inputs, kernel, kernel), "weight", init)?;
    let value = from_stored(&stored, Role::Convolution)?;
    let name = format!("{}.weight", source.prefix());
    Ok(Parameter::new(name, Role::Convolution, value.to_device(device)?))
}

/// Copies a stored tensor into the layout that the kernels read.
pub fn from_stored(stored: &Tensor, role: Role) -> Result<Tensor> {
    Ok(match role {
        Role::Convolution => {
            let (outputs, inputs, rows, columns) = stored.dims4()?;
            transpose(&stored.flatten_from(2)?)?.reshape((rows, columns, inputs, outputs))?
        }
        Role::Patch => stored.permute((0, 2, 3, 1))?.force_contiguous()?.flatten_from(1)?,
        Role::Matrix | Role::Norm | Role::Offset => stored.force_contiguous()?,
    })
}

/// Copies a parameter's value or gradient into the layout that files have.
pub fn to_stored(tensor: &Tensor, role: Role) -> Result<Tensor> {
    let tensor = tensor.detach().to_device(&Device::Cpu)?;
    Ok(match role {
        Role::Convolution => {
            let (rows, columns, inputs, outputs) = tensor.dims4()?;
            transpose(&tensor.flatten_to(1)?)?.reshape((outputs, inputs, rows, columns))?
        }
        Role::Patch => {
            let pixels = tensor.reshape(((), Embedding::PATCH, Embedding::PATCH, 3))?;
            pixels.permute((0, 3, 1, 2))?.force_contiguous()?
        }
        Role::Matrix | Role::Norm | Role::Offset => tensor.copy()?,
    })
}

/// A normalisation's running statistics, by their stored names.
pub fn statistics(norm: &BatchNorm) -> [(String, &Tensor); 2] {
    let prefix = norm.scale.owner();
    [
        (format!("{prefix}.running_mean"), &norm.running_mean),
        (format!("{prefix}.running_var"), &norm.running_variance),
    ]
}
