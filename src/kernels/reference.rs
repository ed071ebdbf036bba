//! The kernels in candle's own tensor operations. They run on any device, and define what the
//! tuned ones must compute.

use anyhow::{Context, Result};
use candle_core::{DType, Device, ModuleT, Tensor, Var};
use candle_nn::BatchNorm;

use super::update::Factors;
use super::{
    Gradient, Gradients, Job, Kernels, Map, Norm, PIXEL_DEVIATION, PIXEL_MEAN, Pending, Phase,
    Profile, Tracked, Unit, Upstream,
};

pub struct Reference {
    device: Device,
    phase: Phase,
    /// Stays empty: nobody tunes these.
    profile: Profile,
}

/// N x H x W x C. The backward pass runs a unit again under autograd, so it needs only the inputs.
struct Activation {
    value: Tensor,
    inputs: Option<(Tensor, Option<Tensor>)>,
}

/// Everything that a unit's output is a differentiable function of.
struct Operands {
    input: Tensor,
    skip: Option<Tensor>,
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
}

impl Operands {
    fn new(unit: &Unit, input: &Tensor, skip: Option<&Tensor>) -> Self {
        Self {
            input: input.clone(),
            skip: skip.cloned(),
            weight: unit.weight.value.clone(),
            scale: unit.norm.scale.value.clone(),
            shift: unit.norm.shift.value.clone(),
        }
    }

    /// The unit's output, and the mean and variance that normalised it.
    fn apply(&self, unit: &Unit, phase: Phase) -> Result<(Tensor, [Tensor; 2])> {
        let patches = Tensor::cat(&taps(&self.input, unit.conv.kernel, unit.conv.stride)?, 3)?;
        let (count, height, width, _) = patches.dims4()?;
        let convolved = (patches.flatten_to(2)?).matmul(&self.weight.flatten_to(2)?)?;
        let [mean, variance] = if phase == Phase::Infer || unit.norm.pinned {
            [&unit.norm.running_mean, &unit.norm.running_variance].map(Tensor::clone)
        } else {
            let mean = convolved.mean(0)?;
            let variance = convolved.broadcast_sub(&mean)?.sqr()?.mean(0)?;
            [mean, variance]
        };
        let gain = (&self.scale / (&variance + Norm::EPSILON)?.sqrt()?)?;
        let normalised = convolved.broadcast_sub(&mean)?.broadcast_mul(&gain)?;
        let mut output = normalised.broadcast_add(&self.shift)?;
        output = output.reshape((count, height, width, ()))?;
        if let Some(skip) = &self.skip {
            output = (output + skip)?;
        }
        if unit.relu {
            // Candle's own `relu` lets the gradient through at exactly zero; PyTorch's does not.
            output = (&output * output.gt(0.0)?.to_dtype(DType::F32)?)?;
        }
        if unit.pool {
            output = max_pool(&output)?;
        }
        Ok((output, [mean, variance]))
    }
}

/// What each tap of a zero-padded square window sees, row by row, at every place of the window.
fn taps(map: &Tensor, kernel: usize, stride: usize) -> Result<Vec<Tensor>> {
    let along = |map: &Tensor, axis: usize| -> Result<Vec<Tensor>> {
        let places = map.dim(axis)?.div_ceil(stride);
        let padded = map.pad_with_zeros(axis, kernel / 2, kernel / 2)?;
        let tap = |tap| {
            let indices = (0..places).map(|place| (place * stride + tap) as u32);
            let indices = Tensor::from_iter(indices, map.device())?;
            Ok(padded.contiguous()?.index_select(&indices, axis)?)
        };
        (0..kernel).map(tap).collect()
    };
    let rows = along(map, 1)?;
    let rows: Result<Vec<_>> = rows.iter().map(|row| along(row, 2)).collect();
    Ok(rows?.concat())
}

/// The stem's pool, which candle cannot differentiate itself. The map is rectified, so padding
/// with zeros changes nothing.
fn max_pool(map: &Tensor) -> Result<Tensor> {
    let taps = taps(map, Unit::POOL.0, Unit::POOL.1)?;
    let mut largest = taps[0].clone();
    for tap in &taps[1..] {
        largest = tap.gt(&largest)?.where_cond(tap, &largest)?;
    }
    Ok(largest)
}

pub fn normalise_features(norm: &Norm, input: &Tensor, training: bool) -> Result<Tensor> {
    let norm = BatchNorm::new_with_momentum(
        input.dim(0)?,
        norm.running_mean.clone(),
        norm.running_variance.clone(),
        norm.scale.value.clone(),
        norm.shift.value.clone(),
        Norm::EPSILON,
        Norm::MOMENTUM,
    )?;
    Ok(norm.forward_t(&input.t()?, training)?.t()?)
}

fn overwrite(tensor: &Tensor, value: Tensor) -> Result<()> {
    Ok(tensor.slice_set(&value.contiguous()?, 0, 0)?)
}

impl Reference {
    pub fn new(device: Device) -> Self {
        Self { device, phase: Phase::Infer, profile: Profile::default() }
    }
}

impl Kernels for Reference {
    fn run(&mut self, job: Job) -> Result<Pending> {
        let device = self.device.clone();
        job.run(self, &device)
    }

    fn input(&mut self, images: &Tensor, phase: Phase) -> Result<Map> {
        self.phase = phase;
        let value = (images.to_dtype(DType::F32)? / 255.0)?
            .broadcast_sub(&Tensor::new(&PIXEL_MEAN, &self.device)?)?
            .broadcast_div(&Tensor::new(&PIXEL_DEVIATION, &self.device)?)?;
        let inputs = None;
        Ok(Map::new(Activation { value, inputs }))
    }

    fn forward(&mut self, unit: &Unit, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let input = &input.open::<Activation>().value;
        let skip = skip.map(|skip| &skip.open::<Activation>().value);
        let (value, [mean, variance]) = Operands::new(unit, input, skip).apply(unit, self.phase)?;
        let training = self.phase != Phase::Infer;
        if training && !unit.norm.pinned {
            let (count, height, width, _) = input.dims4()?;
            let size = unit.conv.output_size(super::Size::new(height, width));
            let variance = (variance * Norm::unbiasing(count * size.area()))?;
            let norm = &unit.norm;
            for (running, batch) in [(&norm.running_mean, mean), (&norm.running_variance, variance)]
            {
                let kept = (running * (1.0 - Norm::MOMENTUM))?;
                overwrite(running, (kept + (batch * Norm::MOMENTUM)?)?)?;
            }
        }
        let inputs = training.then(|| (input.clone(), skip.cloned()));
        Ok(Map::new(Activation { value, inputs }))
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        Ok(map.open::<Activation>().value.clone())
    }

    fn output_gradient(&mut self, _: &Map, gradient: &Tensor) -> Result<Gradient> {
        Ok(Gradient::new(gradient.clone()))
    }

    fn backward(
        &mut self,
        unit: &mut Unit,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let inputs = output.open::<Activation>().inputs.as_ref();
        let (input, skip) = inputs.context("this map was not made for training")?;
        let track = |tensor: &Tensor| Var::from_tensor(tensor).map(Var::into_inner);
        let mut operands = Operands::new(unit, input, skip.as_ref());
        let mut tracked = vec![&mut operands.scale, &mut operands.shift];
        tracked.extend(&mut operands.skip);
        tracked.extend((self.phase == Phase::Unfrozen).then_some(&mut operands.weight));
        tracked.extend((!matches!(upstream, Upstream::Nothing)).then_some(&mut operands.input));
        for tensor in tracked {
            *tensor = track(tensor)?;
        }

        let (output, _) = operands.apply(unit, self.phase)?;
        let mut found = (output * gradient.open::<Tensor>())?.sum_all()?.backward()?;
        let mut take = |tensor: &Tensor| {
            let gradient = found.remove(tensor).filter(|_| tensor.is_variable());
            gradient.map(|gradient| gradient.detach())
        };
        unit.weight.gradient = take(&operands.weight);
        unit.norm.scale.gradient = take(&operands.scale);
        unit.norm.shift.gradient = take(&operands.shift);
        let input = match (take(&operands.input), upstream) {
            (Some(share), Upstream::Whole(Some(other))) => Some((share + other.open::<Tensor>())?),
            (share, _) => share,
        };
        Ok(Gradients {
            input: input.map(Gradient::new),
            skip: operands.skip.as_ref().and_then(take).map(Gradient::new),
        })
    }

    fn concat_pool(&self, map: &Tensor) -> Result<Tensor> {
        let map = map.flatten(1, 2)?;
        Ok(Tensor::cat(&[map.max(1)?, map.mean(1)?], 1)?)
    }

    fn concat_pool_gradient(
        &self,
        map: Tensor,
        pooled: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        let cells = map.flatten(1, 2)?;
        let (_, count, channels) = cells.dims3()?;
        let largest = pooled.detach().narrow(1, 0, channels)?.unsqueeze(1)?;
        // Which of several equals `argmax` gives depends on the device.
        let earliness = Tensor::arange_step(count as f32, 0.0, -1.0, &self.device)?;
        let claims = (cells.broadcast_eq(&largest)?.to_dtype(DType::F32)?)
            .broadcast_mul(&earliness.unsqueeze(1)?)?;
        let winners = claims.broadcast_eq(&claims.max_keepdim(1)?)?.to_dtype(DType::F32)?;
        let halves = gradient.unsqueeze(1)?.chunk(2, 2)?;
        let sum =
            winners.broadcast_mul(&halves[0])?.broadcast_add(&(&halves[1] / count as f64)?)?;
        Ok(sum.reshape(map.shape())?)
    }

    fn update(&mut self, parameters: &mut [Tracked], updates: &Tensor) -> Result<()> {
        for ((parameter, [mean, square]), row) in parameters.iter_mut().zip(Factors::of(updates)?) {
            let [beta1, beta2, kept, rate, unbias, epsilon] =
                [row.beta1, row.beta2, row.kept, row.rate, row.unbias, row.epsilon].map(f64::from);
            let gradient = parameter.gradient()?;
            overwrite(mean, ((mean * beta1)? + (gradient * (1.0 - beta1))?)?)?;
            overwrite(square, ((square * beta2)? + (gradient.sqr()? * (1.0 - beta2))?)?)?;
            let change = ((mean * rate)? / ((square * unbias)?.sqrt()? + epsilon)?)?;
            parameter.revision += 1;
            overwrite(&parameter.value, ((parameter.value.detach() * kept)? - change)?)?;
        }
        Ok(())
    }

    fn profile(&mut self) -> &mut Profile {
        &mut self.profile
    }
}
