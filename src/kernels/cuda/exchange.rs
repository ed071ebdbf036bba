//! Between candle's tensors and our maps. The kernels are in `exchange.cu` and `pool.cu`.

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::Gpu;
use super::cudnn::Geometry;
use super::memory::{Buffer, Pool, address, blank};
use super::program::{TILE, launch, one_each};
use crate::kernels::{Conv, PixelNorm};
use crate::size::Size;

/// What the map of the images holds. They are normalised as they are folded.
pub struct Pixels {
    pub images: Tensor,
    pub norm: PixelNorm,
}

#[repr(C)]
struct Fold {
    from: [i32; 2],
    to: [i32; 2],
    kernel: i32,
    stride: i32,
    pixels: i32,
    gains: [f32; 3],
    offsets: [f32; 3],
}

/// Lays out images so that `stem` becomes the convolution that is returned with them, which has
/// [`TILE`] inputs and one column of taps. Past the images, `count` is filled with anything.
pub fn fold_images(
    gpu: &Gpu,
    pool: &Pool,
    Pixels { images, norm }: &Pixels,
    count: usize,
    stem: Conv,
) -> Result<(Buffer, Geometry)> {
    let (given, height, width, colours) = images.dims4()?;
    ensure!(stem.stride * stem.kernel * colours <= TILE, "the stem's window is too large");
    let (output, taps) =
        (stem.output_size(Size::new(height, width)), stem.kernel.div_ceil(stem.stride));
    let to = Size::new(output.height + taps - 1, output.width);
    let pixels = given * to.area();
    let fold = Fold {
        from: [height as i32, width as i32],
        to: [to.height as i32, to.width as i32],
        kernel: stem.kernel as i32,
        stride: stem.stride as i32,
        pixels: pixels.try_into()?,
        gains: norm.scales(),
        offsets: norm.shifts(),
    };
    let (folded, grid) =
        (pool.take(gpu.bytes(count * to.area() * TILE))?, gpu.program.over(pixels, TILE));
    launch!(gpu, "fold_images", grid, fold, address(images)?, folded.address())?;
    let geometry = Geometry {
        input: [count, to.height, to.width, TILE],
        weights: [stem.outputs, taps, 1, TILE],
        output: [count, output.height, output.width, stem.outputs],
        padding: 0,
        stride: 1,
    };
    Ok((folded, geometry))
}

pub fn export(gpu: &Gpu, map: &Buffer, shape: [usize; 4]) -> Result<Tensor> {
    let tensor = blank(gpu, &shape)?;
    let pixels = tensor.elem_count() / TILE;
    launch!(
        gpu,
        "to_floats",
        gpu.program.over(pixels, TILE),
        map.address(),
        address(&tensor)?,
        i32::try_from(pixels)?
    )?;
    Ok(tensor)
}

pub fn import(gpu: &Gpu, pool: &Pool, tensor: &Tensor) -> Result<Buffer> {
    let (tensor, pixels) = (tensor.contiguous()?, tensor.elem_count() / TILE);
    let map = pool.take(gpu.bytes(tensor.elem_count()))?;
    launch!(
        gpu,
        "from_floats",
        gpu.program.over(pixels, TILE),
        address(&tensor)?,
        map.address(),
        i32::try_from(pixels)?
    )?;
    Ok(map)
}

/// The grid over a map's columns of one image and channel, and their count, length and channels.
fn columns(map: &Tensor) -> Result<([usize; 2], [i32; 3])> {
    let (count, height, width, channels) = map.dims4()?;
    Ok((
        one_each(count * channels),
        [count * channels, height * width, channels].map(|it| it as i32),
    ))
}

pub fn concat_pool(gpu: &Gpu, map: &Tensor) -> Result<Tensor> {
    let (grid, [count, pixels, channels]) = columns(map)?;
    let pooled = blank(gpu, &[map.dim(0)?, 2 * map.dim(3)?])?;
    launch!(gpu, "concat_pool", grid, address(map)?, address(&pooled)?, count, pixels, channels)?;
    Ok(pooled)
}

pub fn concat_pool_gradient(
    gpu: &Gpu,
    map: &Tensor,
    pooled: &Tensor,
    gradient: &Tensor,
) -> Result<Tensor> {
    let (grid, [count, pixels, channels]) = columns(map)?;
    let (pooled, gradient, result) =
        (pooled.contiguous()?, gradient.contiguous()?, blank(gpu, map.dims())?);
    let [from, pooled, gradient, to] = [map, &pooled, &gradient, &result].map(address);
    launch!(
        gpu,
        "concat_pool_gradient",
        grid,
        from?,
        pooled?,
        gradient?,
        to?,
        count,
        pixels,
        channels
    )?;
    Ok(result)
}
