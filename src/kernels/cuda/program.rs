//! Our own kernels: compiling them with NVRTC, and launching them.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use candle_core::cuda::cudarc::driver::{CudaContext, CudaModule, CudaStream, result, sys};
use candle_core::cuda::cudarc::nvrtc::{self, Ptx};

use crate::kernels::{BatchNorm, LayerNorm};

/// The channels that a block takes.
pub const TILE: usize = 64;
/// Every block has this many threads.
pub const THREADS: usize = 512;
/// The tensors of one launch of `adamw`.
pub const TENSORS_AT_ONCE: usize = 60;

const SOURCE: &str = concat!(
    include_str!("common.cuh"),
    include_str!("norm.cu"),
    include_str!("pool.cu"),
    include_str!("exchange.cu"),
    include_str!("adamw.cu"),
    include_str!("head.cu"),
    include_str!("transformer/layers.cu"),
    include_str!("transformer/attention.cu"),
);

/// The compute capabilities that NVRTC has machine code for.
fn known_capabilities() -> Result<Vec<i32>> {
    let mut count = 0;
    // SAFETY: the first call says how many integers the second writes.
    unsafe {
        nvrtc::sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut known = vec![0; count as usize];
        nvrtc::sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result()?;
        Ok(known)
    }
}

/// Compiles our kernels to machine code for a GPU of this compute capability, such as 90. For one
/// that NVRTC does not know it gives PTX, which the driver finishes.
pub fn compile(capability: i32, bf16: bool) -> Result<Vec<u8>> {
    let nearest = known_capabilities()?.into_iter().filter(|&known| known <= capability).max();
    let nearest = nearest.context("the card is older than any that this NVRTC serves")?;
    type Size = unsafe fn(nvrtc::sys::nvrtcProgram, *mut usize) -> nvrtc::sys::nvrtcResult;
    type Fetch = unsafe fn(nvrtc::sys::nvrtcProgram, *mut c_char) -> nvrtc::sys::nvrtcResult;
    let (kind, size, fetch): (_, Size, Fetch) = match nearest == capability {
        true => ("sm", nvrtc::sys::nvrtcGetCUBINSize, nvrtc::sys::nvrtcGetCUBIN),
        false => ("compute", nvrtc::sys::nvrtcGetPTXSize, nvrtc::sys::nvrtcGetPTX),
    };
    let options = [
        format!("--gpu-architecture={kind}_{nearest}"),
        "--std=c++17".into(),
        "--device-as-default-execution-space".into(),
        format!("-DBF16={}", u8::from(bf16)),
        format!("-DTILE={TILE}"),
        format!("-DTHREADS={THREADS}"),
        format!("-DTENSORS_AT_ONCE={TENSORS_AT_ONCE}"),
        format!("-DEPSILON={:e}f", BatchNorm::EPSILON),
        format!("-DMOMENTUM={:e}f", BatchNorm::MOMENTUM),
        format!("-DLAYER_EPSILON={:e}f", LayerNorm::EPSILON),
    ];
    let source = CString::new(SOURCE)?;
    let program = nvrtc::result::create_program(&source, None)?;
    // SAFETY: the program lives until the last line, and NVRTC says how long its outputs are.
    unsafe {
        let compiled = || {
            if let Err(error) = nvrtc::result::compile_program(program, &options) {
                let log = nvrtc::result::get_program_log(program)?;
                return Err(anyhow!("{error}: {}", CStr::from_ptr(log.as_ptr()).to_string_lossy()));
            }
            let mut bytes = 0;
            size(program, &mut bytes).result()?;
            let mut code = vec![0u8; bytes];
            fetch(program, code.as_mut_ptr().cast()).result()?;
            Ok(code)
        };
        let code = compiled();
        nvrtc::result::destroy_program(program)?;
        code
    }
}

pub struct Program {
    module: Arc<CudaModule>,
    /// The blocks that the GPU runs at once.
    resident: usize,
}

/// Queues a kernel on a GPU's main stream: `launch!(gpu, "name", [width, height], ...)`.
/// It expands to a call of [`Program::launch`], so it needs an `unsafe` block.
macro_rules! launch {
    ($gpu:expr, $name:literal, $grid:expr $(, $argument:expr)* $(,)?) => {
        $gpu.program.launch($gpu.stream(), $name, $grid, &mut [$(std::ptr::from_ref(&$argument).cast_mut().cast()),*])
    };
}
pub(super) use launch;

impl Program {
    pub fn load(context: &Arc<CudaContext>, code: Vec<u8>) -> Result<Self> {
        use sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let processors = context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        Ok(Self {
            module: context.load_module(Ptx::from_binary(code))?,
            resident: processors * (1024 / THREADS),
        })
    }

    /// The grid for a map: one wave of blocks, or fewer where they would be idle.
    pub fn over(&self, pixels: usize, channels: usize) -> [usize; 2] {
        let tiles = channels / TILE;
        let slots = THREADS / (TILE / 8);
        [tiles, pixels.div_ceil(slots).min(self.resident / tiles).max(1)]
    }

    /// A kernel with arguments goes through [`launch!`].
    ///
    /// # Safety
    ///
    /// The arguments must be as many as the kernel's, and each must have the layout of its
    /// counterpart. Every address among them must be of as much memory as the kernel touches on this
    /// grid. That memory may be freed once the kernel is queued, but only in the stream's order.
    pub(super) unsafe fn launch(
        &self,
        stream: &CudaStream,
        name: &str,
        [width, height]: [usize; 2],
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        stream.context().bind_to_thread()?;
        let function = self.module.load_function(name)?;
        let grid = (width.try_into()?, height.try_into()?, 1);
        let block = (THREADS as u32, 1, 1);
        // SAFETY: the caller answers for the arguments, which the driver copies before it returns.
        Ok(unsafe {
            result::launch_kernel(
                function.cu_function(),
                grid,
                block,
                0,
                stream.cu_stream(),
                arguments,
            )
        }?)
    }
}

/// The grid that has a thread for each of `count` values.
pub fn one_each(count: usize) -> [usize; 2] {
    [count.div_ceil(THREADS), 1]
}

#[cfg(test)]
mod tests {
    use super::super::libraries::NVRTC;
    use super::*;

    #[test]
    fn the_kernels_compile_for_old_and_new_cards() -> Result<()> {
        NVRTC.load()?;
        for (capability, bf16) in [(75, false), (80, true), (90, false), (90, true), (120, true)] {
            assert!(compile(capability, bf16)?.starts_with(b"\x7fELF"));
        }
        Ok(())
    }

    #[test]
    fn a_card_that_is_newer_than_nvrtc_gets_ptx() -> Result<()> {
        NVRTC.load()?;
        let code = compile(990, true)?;
        assert!(CStr::from_bytes_with_nul(&code)?.to_str()?.contains(".entry softmax("));
        assert!(compile(20, false).unwrap_err().to_string().contains("older"));
        Ok(())
    }
}
