//! Where in the map a channel is active. Pooling forgets that, and some labels depend on it.

use anyhow::Result;
use candle_core::Tensor;

use crate::size::Size;

/// The centres of `count` cells that span [-1, 1].
fn along(count: usize) -> impl Iterator<Item = f32> + Clone {
    (0..count).map(move |index| (2 * index + 1) as f32 / count as f32 - 1.0)
}

/// The x of every cell's centre, row by row, and then every y.
pub fn cell_centres(cells: Size) -> Vec<f32> {
    let xs = along(cells.width).cycle().take(cells.area());
    xs.chain(along(cells.height).flat_map(|y| std::iter::repeat_n(y, cells.width))).collect()
}

/// Returns the [`cell_centres`] of an N x H x W x C map, as 2 x cells. It is made from one row and
/// one column, because a GPU can replay only a small upload.
pub fn centres(map: &Tensor) -> Result<Tensor> {
    let (_, height, width, _) = map.dims4()?;
    let [xs, ys] = [width, height].map(|count| Tensor::from_iter(along(count), map.device()));
    let planes = [xs?.broadcast_left(height)?, ys?.unsqueeze(1)?.broadcast_as((height, width))?];
    Ok(Tensor::stack(&planes, 0)?.reshape((2, ()))?)
}

/// Pools N x H x W x C into N x 2C: each channel's mean when weighted by x, then by y.
pub fn moments(map: &Tensor) -> Result<Tensor> {
    Ok(weights(map)?.broadcast_matmul(&map.flatten(1, 2)?)?.flatten_from(1)?)
}

/// Returns the gradient of `map`, given that of its [`moments`].
pub fn moments_backward(map: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let gradient = gradient.reshape((map.dim(0)?, 2, ()))?;
    Ok(weights(map)?.t()?.broadcast_matmul(&gradient)?.reshape(map.shape())?)
}

fn weights(map: &Tensor) -> Result<Tensor> {
    let centres = centres(map)?;
    Ok((&centres / centres.dim(1)? as f64)?)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn moments_tell_left_from_right_and_top_from_bottom() -> Result<()> {
        // Channel 0 is active at the top right, and channel 1 all along the bottom.
        let map = Tensor::new(&[[[[0f32, 0.], [8., 0.]], [[0., 4.], [0., 4.]]]], &Device::Cpu)?;
        assert_eq!(moments(&map)?.to_vec2::<f32>()?, [[1., 0., -1., 1.]]);
        Ok(())
    }
}
