//! The normalisation in the book's head as one operation under candle's autograd, which would
//! otherwise launch over a hundred kernels for it. The kernels are in `head.cu`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::{CpuStorage, CudaStorage, CustomOp3, DType, Error, Layout, Shape, Tensor};

use super::Gpu;
use super::memory::{Address, address, blank, floats, start};
use super::program::{launch, one_each};
use crate::kernels::BatchNorm;

const WARP: usize = 32;

#[derive(Clone, Copy)]
#[repr(C)]
struct HeadNorm {
    values: Address,
    /// The scale, the shift, and the running mean and variance.
    norm: [Address; 4],
    shape: [i32; 2],
    steps: [i32; 2],
    batch_statistics: i32,
}

/// Autograd keeps the three arguments alive for the backward pass, and the model the statistics.
struct Normalise {
    gpu: Arc<Gpu>,
    features: HeadNorm,
}

pub fn normalise(
    gpu: &Arc<Gpu>,
    norm: &BatchNorm,
    input: &Tensor,
    training: bool,
) -> Result<Tensor> {
    ensure!(input.dtype() == DType::F32, "expected features of f32");
    let (features, images) = input.dims2()?;
    let steps = input.stride();
    let features = HeadNorm {
        values: start(input)?,
        norm: super::norm::addresses(norm, features)?,
        shape: [features.try_into()?, images.try_into()?],
        steps: [steps[0].try_into()?, steps[1].try_into()?],
        batch_statistics: training.into(),
    };
    let operation = Normalise { gpu: gpu.clone(), features };
    Ok(input.apply_op3(&norm.scale.value, &norm.shift.value, operation)?)
}

impl Normalise {
    fn grid(&self) -> [usize; 2] {
        one_each(WARP * self.features.shape[0] as usize)
    }

    fn count(&self) -> usize {
        self.features.shape.iter().map(|&length| length as usize).product()
    }

    fn forward(&self) -> Result<CudaStorage> {
        use candle_core::cuda::cudarc::driver::DevicePtr;
        let Self { gpu, features } = self;
        let device = gpu.device().as_cuda_device()?;
        // SAFETY: any bits are an f32.
        let outputs = unsafe { device.alloc::<f32>(self.count()) }?;
        // SAFETY: `features` has the input's own shape and strides, and `outputs` as many values.
        unsafe {
            launch!(
                gpu,
                "normalise_features",
                self.grid(),
                *features,
                outputs.device_ptr(gpu.stream()).0
            )
        }?;
        Ok(CudaStorage::wrap_cuda_slice(outputs, device.clone()))
    }

    fn backward(&self, gradient: &Tensor) -> Result<[Tensor; 3]> {
        let Self { gpu, features } = self;
        let gradient = gradient.contiguous()?;
        let shape = gradient.dims();
        let results = [blank(gpu, shape)?, blank(gpu, &shape[..1])?, blank(gpu, &shape[..1])?];
        let [of_input, of_scale, of_shift] = results.each_ref().map(address);
        // SAFETY: autograd gives a gradient of the input's shape, and the results are made to that
        // shape.
        unsafe {
            launch!(
                gpu,
                "features_gradient",
                self.grid(),
                *features,
                [of_scale?, of_shift?],
                floats(&gradient, self.count())?,
                of_input?
            )
        }?;
        Ok(results)
    }
}

impl CustomOp3 for Normalise {
    fn name(&self) -> &'static str {
        "normalise"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        candle_core::bail!("expected tensors on the GPU")
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        input: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> candle_core::Result<(CudaStorage, Shape)> {
        Ok((self.forward().map_err(Error::wrap)?, input.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        Ok(self.backward(gradient).map_err(Error::wrap)?.map(Some).into())
    }
}
