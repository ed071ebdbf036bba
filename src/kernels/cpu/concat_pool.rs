//! The heads' pooling. Its backward pass is explicit, because autograd would copy the map four times.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use crate::kernels::host;

pub fn forward(map: &Tensor) -> Result<Tensor> {
    let map = map.flatten(1, 2)?;
    let (count, pixels, channels) = map.dims3()?;
    let mut pooled = vec![0f32; count * 2 * channels];
    host::read(&map, |maps: &[f32]| {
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

pub fn backward(map: Tensor, pooled: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let (_, pixels, channels) = map.flatten(1, 2)?.dims3()?;
    let pooled = pooled.to_vec2::<f32>()?;
    let gradient = gradient.contiguous()?.to_vec2::<f32>()?;
    host::write(&map, |maps| {
        let images = maps.par_chunks_mut(pixels * channels).zip(pooled).zip(gradient);
        images.for_each(|((map, largest), mut gradient)| {
            let (unclaimed, of_mean) = gradient.split_at_mut(channels);
            for pixel in map.chunks_exact_mut(channels) {
                let values = pixel.iter_mut().zip(&largest);
                let shares = unclaimed.iter_mut().zip(&*of_mean);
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
