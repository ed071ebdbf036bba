//! All that follows a convolution, in both directions. The kernels are in `norm.cu` and `pool.cu`.

use anyhow::Result;

use super::Gpu;
use super::memory::{Address, Buffer, Pool, floats, or_null};
use super::program::launch;
use crate::kernels::{BatchNorm, ConvBn};
use crate::size::Size;

/// The bytes of a channel's `ChannelStatistics`.
pub const CHANNEL_BYTES: usize = 40;

#[derive(Clone, Copy)]
#[repr(C)]
struct Norm {
    convolved: Address,
    statistics: Address,
    open: Address,
    norm: [Address; 4],
    pixels: i32,
    relu: i32,
    batch_statistics: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Pooling {
    from: [i32; 2],
    to: [i32; 2],
    winners: Address,
    taps: Address,
    outputs: i32,
}

/// Returns the addresses of the scale, the shift, and the running mean and variance, which must
/// each have a value for every channel.
pub fn addresses(norm: &BatchNorm, channels: usize) -> Result<[Address; 4]> {
    let tensors =
        [&norm.scale.value, &norm.shift.value, &norm.running_mean, &norm.running_variance];
    let [scale, shift, mean, variance] = tensors.map(|tensor| floats(tensor, channels));
    Ok([scale?, shift?, mean?, variance?])
}

/// One layer's normalisation in one pass.
pub struct Normalisation {
    norm: Norm,
    pooling: Option<Pooling>,
    channels: usize,
    /// The pixels before any pool, and after it.
    pixels: [usize; 2],
    /// `norm` and `pooling` point into these, and the backward pass reads them.
    _kept: [Option<Buffer>; 3],
}

/// The gradient of a layer's output. A block's input gets two shares, which are added when read.
pub struct Shares(pub Buffer, pub Option<Buffer>);

impl Normalisation {
    /// `convolved` has the `shape` of count, height, width and channels. Training has `statistics`.
    ///
    /// # Safety
    ///
    /// `statistics` must be the address of [`CHANNEL_BYTES`] bytes for each channel. They,
    /// `convolved` and the layer's tensors must last until the result's last pass is queued.
    pub unsafe fn new(
        gpu: &Gpu,
        pool: &Pool,
        conv_bn: &ConvBn,
        convolved: &Buffer,
        shape: [usize; 4],
        statistics: Option<Address>,
    ) -> Result<Self> {
        let [count, height, width, channels] = shape;
        let from = Size::new(height, width);
        let to = conv_bn.pooled_size(from);
        let pixels = [from, to].map(|size| count * size.area());
        let keep = |wanted: bool, bytes| {
            (wanted && statistics.is_some()).then(|| pool.take(bytes)).transpose()
        };
        let values = pixels[1] * channels;
        let kept = [
            keep(conv_bn.relu, values / 8)?,
            keep(conv_bn.pool, gpu.bytes(values))?,
            keep(conv_bn.pool, values / 2)?,
        ];
        let [open, winners, taps] = kept.each_ref().map(|buffer| or_null(buffer.as_ref()));
        let norm = Norm {
            convolved: convolved.holding(gpu, pixels[0] * channels)?,
            statistics: statistics.unwrap_or(0),
            open,
            norm: addresses(&conv_bn.norm, channels)?,
            pixels: pixels[0].try_into()?,
            relu: conv_bn.relu.into(),
            batch_statistics: (statistics.is_some() && !conv_bn.norm.pinned).into(),
        };
        let [from, to] = [from, to].map(|size| [size.height as i32, size.width as i32]);
        let pooling =
            conv_bn.pool.then_some(Pooling { from, to, winners, taps, outputs: pixels[1] as i32 });
        Ok(Self { norm, pooling, channels, pixels, _kept: kept })
    }

    /// The address of a map that must be as large as the layer's output, or null for none.
    fn like_output(&self, gpu: &Gpu, map: Option<&Buffer>) -> Result<Address> {
        map.map_or(Ok(0), |map| map.holding(gpu, self.pixels[1] * self.channels))
    }

    pub fn forward(&self, gpu: &Gpu, skip: Option<&Buffer>, output: &Buffer) -> Result<()> {
        let norm = self.norm;
        let skip = self.like_output(gpu, skip)?;
        let output = self.like_output(gpu, Some(output))?;
        let [before, after] = self.pixels.map(|pixels| gpu.program.over(pixels, self.channels));
        if norm.batch_statistics != 0 {
            // SAFETY: `new` made `norm` for these pixels, and sets `batch_statistics` only with
            // statistics.
            unsafe { launch!(gpu, "measure", before, norm) }?;
        }
        // SAFETY: `new` made `norm` and `pooling` for these pixels, and the maps are large enough.
        unsafe {
            match self.pooling {
                Some(pooling) => launch!(gpu, "normalise_and_pool", after, norm, pooling, output),
                None => launch!(gpu, "normalise", after, norm, skip, output),
            }
        }
    }

    /// Writes the `gradients` of the scale and the shift and, if it is `wanted`, turns the
    /// convolution's output into its gradient. For a skip, the first share becomes the skip's.
    ///
    /// # Safety
    ///
    /// It must have been made with `statistics`, and each of `gradients` must be the address of an
    /// f32 for every channel.
    pub unsafe fn backward(
        &self,
        gpu: &Gpu,
        Shares(gradient, share): &Shares,
        gradients: [Address; 2],
        wanted: bool,
        has_skip: bool,
    ) -> Result<()> {
        let mut norm = self.norm;
        let [before, after] = self.pixels.map(|pixels| gpu.program.over(pixels, self.channels));
        let values = self.pooling.map_or(norm.convolved, |pooling| pooling.winners);
        let keep = has_skip || wanted && (share.is_some() || self.pooling.is_some());
        let gradient = self.like_output(gpu, Some(gradient))?;
        let share = self.like_output(gpu, share.as_ref())?;
        let outputs = self.pixels[1] as i32;
        // SAFETY: `values` and both shares hold `outputs` pixels, and there are statistics.
        unsafe {
            launch!(
                gpu,
                "measure_gradient",
                after,
                norm,
                values,
                outputs,
                gradient,
                share,
                i32::from(keep)
            )
        }?;
        if keep {
            norm.open = 0;
        }
        let (grid, pixels) = if wanted { (before, norm.pixels) } else { ([before[0], 1], 0) };
        // SAFETY: the maps are as above, and the caller answers for `gradients`.
        unsafe {
            match self.pooling.filter(|_| wanted) {
                Some(pooling) => {
                    launch!(gpu, "unpool_gradient", grid, norm, gradients, pooling, gradient)
                }
                None => launch!(gpu, "normalise_gradient", grid, norm, gradients, gradient, pixels),
            }
        }
    }
}
