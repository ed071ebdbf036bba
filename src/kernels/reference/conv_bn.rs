//! A convolution with its BatchNorm, in candle's operations.

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::{Values, overwrite};
use crate::kernels::{BatchNorm, ConvBn, Phase};
use crate::size::Size;

/// Returns the layer's output, and the mean and variance that normalised it.
pub fn apply(
    conv_bn: &ConvBn,
    values: &Values,
    input: &Tensor,
    skip: Option<&Tensor>,
    phase: Phase,
) -> Result<(Tensor, [Tensor; 2])> {
    let patches = Tensor::cat(&taps(input, conv_bn.conv.kernel, conv_bn.conv.stride)?, 3)?;
    let (count, height, width, _) = patches.dims4()?;
    let convolved = (patches.flatten_to(2)?).matmul(&values.of(&conv_bn.weight).flatten_to(2)?)?;
    let [mean, variance] = if phase == Phase::Infer || conv_bn.norm.pinned {
        [&conv_bn.norm.running_mean, &conv_bn.norm.running_variance].map(Tensor::clone)
    } else {
        let mean = convolved.mean(0)?;
        let variance = convolved.broadcast_sub(&mean)?.sqr()?.mean(0)?;
        [mean, variance]
    };
    let gain = (values.of(&conv_bn.norm.scale) / (&variance + BatchNorm::EPSILON)?.sqrt()?)?;
    let normalised = convolved.broadcast_sub(&mean)?.broadcast_mul(&gain)?;
    let mut output = normalised.broadcast_add(values.of(&conv_bn.norm.shift))?;
    output = output.reshape((count, height, width, ()))?;
    if let Some(skip) = skip {
        output = (output + skip)?;
    }
    if conv_bn.relu {
        // Candle's own `relu` lets the gradient through at exactly zero; PyTorch's does not.
        output = (&output * output.gt(0.0)?.to_dtype(DType::F32)?)?;
    }
    if conv_bn.pool {
        output = max_pool(&output)?;
    }
    Ok((output, [mean, variance]))
}

/// Moves the running statistics towards those that [`apply`] found for `input`.
pub fn track_statistics(
    conv_bn: &ConvBn,
    input: &Tensor,
    [mean, variance]: [Tensor; 2],
) -> Result<()> {
    let (count, height, width, _) = input.dims4()?;
    let size = conv_bn.conv.output_size(Size::new(height, width));
    let variance = (variance * BatchNorm::unbiasing(count * size.area()))?;
    let norm = &conv_bn.norm;
    for (running, batch) in [(&norm.running_mean, mean), (&norm.running_variance, variance)] {
        let kept = (running * (1.0 - BatchNorm::MOMENTUM))?;
        overwrite(running, (kept + (batch * BatchNorm::MOMENTUM)?)?)?;
    }
    Ok(())
}

/// Slides a zero-padded square window over `map`, and returns what each tap sees as a map of its
/// own. The taps go row by row.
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
    let taps = taps(map, ConvBn::POOL_WINDOW, ConvBn::POOL_STRIDE)?;
    let mut largest = taps[0].clone();
    for tap in &taps[1..] {
        largest = tap.gt(&largest)?.where_cond(tap, &largest)?;
    }
    Ok(largest)
}
