//! The pooling with which the book's head and the linear head begin.
//!
//! Its backward pass is explicit: autograd would copy the map four times, and candle's `max` hands
//! the whole gradient to each of several equal values.

use candle_core::{DType, Result, Tensor};
use rayon::prelude::*;

use super::host;

/// N x H x W x C into N x 2C: each channel's largest value, then its mean.
pub fn forward(map: &Tensor) -> Result<Tensor> {
    let map = map.flatten(1, 2)?;
    if !map.device().is_cpu() {
        return reference_forward(&map);
    }
    let (count, pixels, channels) = map.dims3()?;
    let mut pooled = vec![0f32; count * 2 * channels];
    host::read(&map, |maps| {
        let images = pooled.par_chunks_mut(2 * channels).zip(maps.par_chunks(pixels * channels));
        images.for_each(|(pooled, map)| {
            let (largest, mean) = pooled.split_at_mut(channels);
            largest.fill(f32::NEG_INFINITY);
            for pixel in map.chunks_exact(channels) {
                for ((largest, mean), &value) in largest.iter_mut().zip(&mut *mean).zip(pixel) {
                    *largest = largest.max(value);
                    *mean += value * (1.0 / pixels as f32);
                }
            }
        });
    })?;
    Tensor::from_vec(pooled, (count, 2 * channels), map.device())
}

/// Turns `map` into its gradient, given what [`forward`] made of it and the gradient of that. The
/// first of several equal values takes the maximum's gradient, as in PyTorch.
pub fn backward(map: Tensor, pooled: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    if !map.device().is_cpu() {
        return reference_backward(&map.flatten(1, 2)?, gradient)?.reshape(map.shape());
    }
    let (_, pixels, channels) = map.flatten(1, 2)?.dims3()?;
    let (pooled, gradient) = (pooled.to_vec2::<f32>()?, gradient.contiguous()?.to_vec2::<f32>()?);
    host::write(&map, |maps| {
        let images = maps.par_chunks_mut(pixels * channels).zip(pooled).zip(gradient);
        images.for_each(|((map, largest), mut gradient)| {
            let (unclaimed, of_mean) = gradient.split_at_mut(channels);
            for pixel in map.chunks_exact_mut(channels) {
                let (values, shares) =
                    (pixel.iter_mut().zip(&largest), unclaimed.iter_mut().zip(&*of_mean));
                for ((value, largest), (unclaimed, of_mean)) in values.zip(shares) {
                    let claimed = if value == largest { *unclaimed } else { 0.0 };
                    *unclaimed -= claimed;
                    *value = claimed + of_mean * (1.0 / pixels as f32);
                }
            }
        });
        Ok(())
    })?;
    Ok(map)
}

/// These two take the map as N x pixels x C.
fn reference_forward(map: &Tensor) -> Result<Tensor> {
    Tensor::cat(&[map.max(1)?, map.mean(1)?], 1)
}

fn reference_backward(map: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let pixels = map.dim(1)?;
    let halves = gradient.unsqueeze(1)?.chunk(2, 2)?;
    let places = Tensor::arange(0, pixels as u32, map.device())?.reshape((1, pixels, 1))?;
    let winners = places.broadcast_eq(&map.argmax_keepdim(1)?)?.to_dtype(DType::F32)?;
    winners.broadcast_mul(&halves[0])?.broadcast_add(&(&halves[1] / pixels as f64)?)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn only_the_first_of_a_tie_takes_the_gradient_of_the_maximum() -> Result<()> {
        let map = Tensor::new(&[[[1f32, 7.], [5., 7.], [5., -3.], [1., 1.]]], &Device::Cpu)?;
        let pooled = forward(&map.unsqueeze(1)?)?;
        for pooled in [&pooled, &reference_forward(&map)?] {
            assert_eq!(pooled.to_vec2::<f32>()?, [[5., 7., 3., 3.]]);
        }
        let gradient = Tensor::new(&[[10f32, 20., 4., 8.]], &Device::Cpu)?;
        for found in [
            reference_backward(&map, &gradient)?,
            backward(map.unsqueeze(1)?, &pooled, &gradient)?.squeeze(1)?,
        ] {
            assert_eq!(found.to_vec3::<f32>()?, [[[1., 22.], [11., 2.], [1., 2.], [1., 2.]]]);
        }
        Ok(())
    }
}
