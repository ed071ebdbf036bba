//! The kernels in candle's own tensor operations. They run on any device, and define what the
//! tuned ones must compute.

mod conv_bn;
mod transformer;

use std::collections::HashMap;

use anyhow::{Context, Result};
use candle_core::{DType, Device, ModuleT, Tensor, TensorId, Var};

use super::update::Factors;
use super::{
    BatchNorm, Gradient, Gradients, Job, Kernels, Layer, Map, Parameter, Pending, Phase, PixelNorm,
    Profile, Tracked, Upstream,
};

pub struct Reference {
    device: Device,
    phase: Phase,
    /// This stays empty, since the reference is never profiled.
    profile: Profile,
}

/// The backward pass runs a layer again under autograd, so it needs only the inputs.
struct Activation {
    value: Tensor,
    inputs: Option<(Tensor, Option<Tensor>)>,
}

/// The values that stand in for a layer's parameters: copies that autograd follows for those that
/// learn, and the parameters' own for the rest.
#[derive(Default)]
struct Values(HashMap<TensorId, Tensor>);

impl Values {
    fn tracking(layer: &Layer, phase: Phase) -> Result<Self> {
        let learning = layer.parameters().into_iter().filter(|it| it.role.learns_in(phase));
        learning.map(|it| Ok((it.value.id(), track(&it.value)?))).collect::<Result<_>>().map(Self)
    }

    fn of<'a>(&'a self, parameter: &'a Parameter) -> &'a Tensor {
        self.0.get(&parameter.value.id()).unwrap_or(&parameter.value)
    }
}

fn track(tensor: &Tensor) -> Result<Tensor> {
    Ok(Var::from_tensor(tensor)?.into_inner())
}

pub fn normalise_features(norm: &BatchNorm, input: &Tensor, training: bool) -> Result<Tensor> {
    let norm = candle_nn::BatchNorm::new_with_momentum(
        input.dim(0)?,
        norm.running_mean.clone(),
        norm.running_variance.clone(),
        norm.scale.value.clone(),
        norm.shift.value.clone(),
        BatchNorm::EPSILON,
        BatchNorm::MOMENTUM,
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

    /// A layer's output and, if it has a BatchNorm, the statistics that normalised it.
    fn apply(
        &self,
        layer: &Layer,
        values: &Values,
        input: &Tensor,
        skip: Option<&Tensor>,
    ) -> Result<(Tensor, Option<[Tensor; 2]>)> {
        Ok(match layer {
            Layer::Conv(conv_bn) => {
                let (output, statistics) =
                    conv_bn::apply(conv_bn, values, input, skip, self.phase)?;
                (output, Some(statistics))
            }
            Layer::Embed(embedding) => (transformer::embed(embedding, values, input)?, None),
            Layer::Branch(branch) => (transformer::branch(branch, values, input)?, None),
            Layer::Norm(norm) => (transformer::normalise(norm, values, input)?, None),
        })
    }
}

impl Kernels for Reference {
    fn run(&mut self, job: Job) -> Result<Pending> {
        let device = self.device.clone();
        job.run(self, &device)
    }

    fn input(&mut self, images: &Tensor, norm: PixelNorm, phase: Phase) -> Result<Map> {
        self.phase = phase;
        let value = (images.to_dtype(DType::F32)? / 255.0)?
            .broadcast_sub(&Tensor::new(&norm.mean, &self.device)?)?
            .broadcast_div(&Tensor::new(&norm.deviation, &self.device)?)?;
        let inputs = None;
        Ok(Map::new(Activation { value, inputs }))
    }

    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let input = &input.open::<Activation>().value;
        let skip = skip.map(|skip| &skip.open::<Activation>().value);
        let (value, statistics) = self.apply(layer, &Values::default(), input, skip)?;
        let training = self.phase != Phase::Infer;
        if let (Layer::Conv(conv_bn), Some(statistics)) = (layer, statistics)
            && training
            && !conv_bn.norm.pinned
        {
            conv_bn::track_statistics(conv_bn, input, statistics)?;
        }
        let inputs = training.then(|| (input.clone(), skip.cloned()));
        Ok(Map::new(Activation { value, inputs }))
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        Ok(map.open::<Activation>().value.clone())
    }

    fn resume(&mut self, kept: &Tensor, phase: Phase) -> Result<Map> {
        self.phase = phase;
        Ok(Map::new(Activation { value: kept.clone(), inputs: None }))
    }

    fn output_gradient(&mut self, _: &Map, gradient: &Tensor) -> Result<Gradient> {
        Ok(Gradient::new(gradient.clone()))
    }

    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let inputs = output.open::<Activation>().inputs.as_ref();
        let (input, skip) = inputs.context("this map was not made for training")?;
        let input =
            if matches!(upstream, Upstream::Nothing) { input.clone() } else { track(input)? };
        let skip = skip.as_ref().map(track).transpose()?;
        let values = Values::tracking(layer, self.phase)?;

        let (output, _) = self.apply(layer, &values, &input, skip.as_ref())?;
        let mut found = (output * gradient.open::<Tensor>())?.sum_all()?.backward()?;
        let mut take = |tensor: &Tensor| {
            let gradient = found.remove(tensor).filter(|_| tensor.is_variable());
            gradient.map(|gradient| gradient.detach())
        };
        for parameter in layer.parameters_mut() {
            parameter.gradient = take(values.of(parameter));
        }
        let input = match (take(&input), upstream) {
            (Some(share), Upstream::Whole(Some(other))) => Some((share + other.open::<Tensor>())?),
            (share, _) => share,
        };
        Ok(Gradients {
            input: input.map(Gradient::new),
            skip: skip.as_ref().and_then(take).map(Gradient::new),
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
