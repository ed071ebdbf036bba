//! Between candle's tensors and our maps. The kernels are in `exchange.cu` and `pool.cu`.

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use super::Gpu;
use super::cudnn::Geometry;
use super::memory::{Address, Buffer, Pool, address, blank, floats};
use super::program::{TILE, launch, one_each};
use crate::kernels::{Conv, PixelNorm};
use crate::size::Size;

const COLOURS: usize = 3;

/// What the map of the images holds. They are normalised as they are folded.
pub struct Pixels {
    pub images: Tensor,
    pub norm: PixelNorm,
}

impl Pixels {
    /// Their address, count and size, if they are bytes of three colours.
    pub fn locate(&self) -> Result<(Address, usize, Size)> {
        let (count, height, width, colours) = self.images.dims4()?;
        ensure!(self.images.dtype() == DType::U8 && colours == COLOURS, "expected bytes of RGB");
        Ok((address(&self.images)?, count, Size::new(height, width)))
    }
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
/// [`TILE`] inputs and one column of taps. If `count` is more than there are images, the rest hold
/// stale values.
pub fn fold_images(
    gpu: &Gpu,
    pool: &Pool,
    input: &Pixels,
    count: usize,
    stem: Conv,
) -> Result<(Buffer, Geometry)> {
    let (images, given, size) = input.locate()?;
    ensure!(stem.stride * stem.kernel * COLOURS <= TILE, "the stem's window is too large");
    let output = stem.output_size(size);
    let taps = stem.kernel.div_ceil(stem.stride);
    let to = Size::new(output.height + taps - 1, output.width);
    let pixels = given * to.area();
    let fold = Fold {
        from: [size.height as i32, size.width as i32],
        to: [to.height as i32, to.width as i32],
        kernel: stem.kernel as i32,
        stride: stem.stride as i32,
        pixels: pixels.try_into()?,
        gains: input.norm.scales(),
        offsets: input.norm.shifts(),
    };
    let folded = pool.take(gpu.bytes(count * to.area() * TILE))?;
    let grid = gpu.program.over(pixels, TILE);
    // SAFETY: `fold` has the images' size, the kernel reads nothing outside it, and `folded` holds
    // all the pixels that it writes.
    unsafe {
        launch!(gpu, "fold_images", grid, fold, images, folded.holding(gpu, pixels * TILE)?)
    }?;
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
    // SAFETY: both sides hold `pixels` times `TILE` values.
    unsafe {
        launch!(
            gpu,
            "to_floats",
            gpu.program.over(pixels, TILE),
            map.holding(gpu, tensor.elem_count())?,
            address(&tensor)?,
            i32::try_from(pixels)?
        )
    }?;
    Ok(tensor)
}

pub fn import(gpu: &Gpu, pool: &Pool, tensor: &Tensor) -> Result<Buffer> {
    let tensor = tensor.contiguous()?;
    let pixels = tensor.elem_count() / TILE;
    let map = pool.take(gpu.bytes(tensor.elem_count()))?;
    // SAFETY: both sides hold `pixels` times `TILE` values.
    unsafe {
        launch!(
            gpu,
            "from_floats",
            gpu.program.over(pixels, TILE),
            floats(&tensor, pixels * TILE)?,
            map.address(),
            i32::try_from(pixels)?
        )
    }?;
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
    let from = floats(map, map.elem_count())?;
    // SAFETY: the counts are the map's, and `pooled` has two values for each column.
    unsafe { launch!(gpu, "concat_pool", grid, from, address(&pooled)?, count, pixels, channels) }?;
    Ok(pooled)
}

pub fn concat_pool_gradient(
    gpu: &Gpu,
    map: &Tensor,
    pooled: &Tensor,
    gradient: &Tensor,
) -> Result<Tensor> {
    let (grid, [count, pixels, channels]) = columns(map)?;
    let pooled = pooled.contiguous()?;
    let gradient = gradient.contiguous()?;
    let result = blank(gpu, map.dims())?;
    let [from, to] = [map, &result].map(|it| floats(it, map.elem_count()));
    let [pooled, gradient] = [&pooled, &gradient].map(|it| floats(it, 2 * count as usize));
    // SAFETY: the counts are those of both maps, and the others have two values for each column.
    unsafe {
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
        )
    }?;
    Ok(result)
}
