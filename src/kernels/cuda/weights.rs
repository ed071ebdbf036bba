//! cuDNN's copies of the weights, their gradients, and the update. The kernels are in `adamw.cu`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use candle_core::{Tensor, TensorId};

use super::Gpu;
use super::cudnn::Geometry;
use super::memory::{Address, Block, address, floats};
use super::program::{TENSORS_AT_ONCE, TILE, launch, one_each};
use crate::kernels::update::Factors;
use crate::kernels::{Conv, ConvBn, Parameter, Tracked};

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Packing {
    outputs: i32,
    group: i32,
    padded: i32,
    length: i32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Slot {
    value: Address,
    moments: [Address; 2],
    gradient: Address,
    packed: Address,
    packing: Packing,
    count: i32,
    first_block: i32,
}

struct Filter {
    packing: Packing,
    packed: Block,
    /// The gradient has the same packing.
    gradient: Option<Block>,
}

/// A convolution's weights are packed when they are first seen, and after that by the update.
#[derive(Default)]
pub struct Weights {
    filters: HashMap<TensorId, Filter>,
    /// The gradients of the BatchNorm scales and shifts.
    gradients: HashMap<TensorId, Tensor>,
}

impl Weights {
    pub fn packed(&mut self, gpu: &Gpu, conv_bn: &ConvBn, geometry: Geometry) -> Result<Address> {
        let value = &conv_bn.weight.value;
        let place = match self.filters.entry(value.id()) {
            Entry::Occupied(filter) => return Ok(filter.get().packed.address),
            Entry::Vacant(place) => place,
        };
        let [outputs, height, width, padded] = geometry.weights;
        let Conv { inputs, kernel, stride, .. } = conv_bn.conv;
        let group = if inputs == padded { inputs } else { stride * kernel * inputs };
        let length = height * width * padded;
        let count = kernel * kernel * inputs * outputs;
        let packed = Block::new(gpu.stream(), gpu.bytes(outputs * length))?;
        let [outputs, group, padded, length] = [outputs, group, padded, length].map(|it| it as i32);
        let packing = Packing { outputs, group, padded, length };
        // SAFETY: there are `count` values, and the geometry of this convolution has a place for
        // each.
        unsafe {
            launch!(
                gpu,
                "pack_weights",
                one_each(count),
                packing,
                floats(value, count)?,
                packed.address,
                count as i32
            )
        }?;
        Ok(place.insert(Filter { packing, packed, gradient: None }).packed.address)
    }

    /// Where the gradient of weights that have been packed goes.
    pub fn packed_gradient(&mut self, gpu: &Gpu, weight: &Parameter) -> Result<Address> {
        let filter =
            self.filters.get_mut(&weight.value.id()).context("no forward pass came first")?;
        let kept = filter.gradient.take();
        let gradient = kept.map_or_else(|| Block::new(gpu.stream(), filter.packed.bytes), Ok)?;
        Ok(filter.gradient.insert(gradient).address)
    }

    /// Gives a scale or a shift its gradient's tensor, which is the same in every pass.
    pub fn attach_gradient(&mut self, parameter: &mut Parameter) -> Result<Address> {
        let gradient = match self.gradients.entry(parameter.value.id()) {
            Entry::Occupied(gradient) => gradient.into_mut(),
            Entry::Vacant(place) => place.insert(parameter.value.zeros_like()?),
        };
        address(parameter.gradient.insert(gradient.clone()))
    }

    fn with_gradient(&self, parameter: &Parameter) -> Option<(&Filter, &Block)> {
        let filter = self.filters.get(&parameter.value.id())?;
        Some((filter, filter.gradient.as_ref()?))
    }

    pub fn gradient(&self, gpu: &Gpu, parameter: &Parameter) -> Result<Tensor> {
        let Some((filter, packed)) = self.with_gradient(parameter) else {
            return parameter.gradient().cloned();
        };
        let gradient = parameter.value.zeros_like()?;
        let count = gradient.elem_count();
        // SAFETY: the packing is that of this parameter, and the gradient has its shape.
        unsafe {
            launch!(
                gpu,
                "unpack_weights",
                one_each(count),
                filter.packing,
                packed.address,
                address(&gradient)?,
                count as i32
            )
        }?;
        Ok(gradient)
    }

    /// It takes the gradients away, because those of the head must not outlive a recording.
    pub fn update(&self, gpu: &Gpu, parameters: &mut [Tracked], updates: &Tensor) -> Result<()> {
        let factors = floats(updates, parameters.len() * size_of::<Factors>() / size_of::<f32>())?;
        let tables = (factors..).step_by(TENSORS_AT_ONCE * size_of::<Factors>());
        for (parameters, table) in parameters.chunks_mut(TENSORS_AT_ONCE).zip(tables) {
            let mut batch = [Slot::default(); TENSORS_AT_ONCE];
            let mut blocks = 0;
            let mut held = Vec::new();
            for ((parameter, [mean, square]), slot) in parameters.iter_mut().zip(&mut batch) {
                let count = parameter.value.elem_count();
                let (gradient, packed, packing) = match self.with_gradient(parameter) {
                    Some((filter, gradient)) => {
                        (gradient.address, filter.packed.address, filter.packing)
                    }
                    None => {
                        held.push(parameter.gradient()?.detach().contiguous()?);
                        let plain =
                            Packing { outputs: TILE as i32, group: 1, padded: 0, length: 0 };
                        (floats(&held[held.len() - 1], count)?, 0, plain)
                    }
                };
                parameter.gradient = None;
                parameter.revision += 1;
                let outputs = packing.outputs as usize;
                *slot = Slot {
                    value: floats(&parameter.value, count)?,
                    moments: [floats(mean, count)?, floats(square, count)?],
                    gradient,
                    packed,
                    packing,
                    count: count.try_into()?,
                    first_block: blocks as i32,
                };
                blocks += count.div_ceil(outputs * TILE) * (outputs / TILE);
            }
            // SAFETY: each slot's tensors have its `count` or its packing, `held` keeps the plain
            // gradients, and the table has factors for each slot.
            unsafe { launch!(gpu, "adamw", [blocks, 1], batch, parameters.len() as i32, table) }?;
        }
        Ok(())
    }
}
