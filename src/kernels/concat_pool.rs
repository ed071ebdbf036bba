//! The head's first step, which is the only one that sees the body's whole map.

use candle_core::{CpuStorage, CustomOp1, Layout, Result, Shape, Tensor};
use rayon::prelude::*;

use super::host;

/// N x H x W x C into N x 2C: each channel's largest value, then its mean.
///
/// The first of several equal values takes the maximum's gradient, as in PyTorch. Candle's `max`
/// would hand the whole of it to each.
pub fn concat_pool(map: &Tensor) -> Result<Tensor> {
    let map = map.flatten(1, 2)?.contiguous()?;
    if map.device().is_cpu() {
        map.apply_op1(ConcatPool)
    } else {
        reference(&map)
    }
}

fn reference(map: &Tensor) -> Result<Tensor> {
    let largest = map.gather(&map.argmax_keepdim(1)?, 1)?.squeeze(1)?;
    Tensor::cat(&[largest, map.mean(1)?], 1)
}

struct ConcatPool;

impl CustomOp1 for ConcatPool {
    fn name(&self) -> &'static str {
        "concat-pool"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (count, pixels, channels) = layout.shape().dims3()?;
        let maps = host::values(storage, layout)?.par_chunks(pixels * channels);
        let mut pooled = vec![0f32; count * 2 * channels];
        let rows = pooled.par_chunks_mut(2 * channels);
        rows.zip(maps).for_each(|(row, map)| {
            let (largest, mean) = row.split_at_mut(channels);
            largest.fill(f32::NEG_INFINITY);
            for pixel in map.chunks_exact(channels) {
                for ((largest, mean), &value) in largest.iter_mut().zip(&mut *mean).zip(pixel) {
                    *largest = largest.max(value);
                    *mean += value * (1.0 / pixels as f32);
                }
            }
        });
        Ok((CpuStorage::F32(pooled), (count, 2 * channels).into()))
    }

    fn bwd(&self, map: &Tensor, pooled: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let (_, pixels, channels) = map.dims3()?;
        let mut values = map.flatten_all()?.to_vec1::<f32>()?;
        let (pooled, gradient) = (pooled.to_vec2::<f32>()?, gradient.to_vec2::<f32>()?);
        let images = values.par_chunks_mut(pixels * channels);
        let images = images.zip(pooled).zip(gradient);
        images.for_each(|((map, largest), mut gradient)| {
            let (unclaimed, of_mean) = gradient.split_at_mut(channels);
            for pixel in map.chunks_exact_mut(channels) {
                let shares = unclaimed.iter_mut().zip(&*of_mean);
                for ((value, largest), (unclaimed, of_mean)) in
                    pixel.iter_mut().zip(&largest).zip(shares)
                {
                    let claimed = if value == largest { *unclaimed } else { 0.0 };
                    *unclaimed -= claimed;
                    *value = claimed + of_mean * (1.0 / pixels as f32);
                }
            }
        });
        Tensor::from_vec(values, map.shape(), map.device()).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};

    use super::*;

    #[test]
    fn only_the_first_of_a_tie_takes_the_gradient_of_the_maximum() -> Result<()> {
        let values = [[[1f32, 7.], [5., 7.], [5., -3.], [1., 1.]]];
        let map = Var::new(&values, &Device::Cpu)?;
        let weights = Tensor::new(&[[10f32, 20., 4., 8.]], &Device::Cpu)?;
        for pooled in [concat_pool(&map.unsqueeze(1)?)?, reference(&map)?] {
            assert_eq!(pooled.to_vec2::<f32>()?, [[5., 7., 3., 3.]]);
            let gradients = (pooled * &weights)?.sum_all()?.backward()?;
            let gradient = gradients.get(&map).unwrap().to_vec3::<f32>()?;
            assert_eq!(gradient, [[[1., 22.], [11., 2.], [1., 2.], [1., 2.]]]);
        }
        Ok(())
    }
}
