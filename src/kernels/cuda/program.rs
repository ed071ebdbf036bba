//! Our own kernels: compiling them with NVRTC, and launching them.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use candle_core::cuda::cudarc::driver::{CudaContext, CudaModule, CudaStream, sys};
use candle_core::cuda::cudarc::nvrtc::{self, Ptx};

use crate::kernels::Norm;

/// The channels that a block takes.
pub const TILE: usize = 64;
/// Of every block.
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
);

pub fn dev(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

pub fn mark(what: &str) {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    if dev("OC_MARK", 0) > 0 {
        eprintln!("[{:.3}] {what}", START.elapsed().as_secs_f64());
    }
}

/// Machine code for a GPU of this compute capability, such as 90.
pub fn compile(capability: i32, bf16: bool) -> Result<Vec<u8>> {
    let options = [
        format!("--gpu-architecture=sm_{capability}"),
        "--std=c++17".into(),
        "--device-as-default-execution-space".into(),
        format!("-DBF16={}", u8::from(bf16)),
        format!("-DTILE={TILE}"),
        format!("-DTHREADS={THREADS}"),
        format!("-DTENSORS_AT_ONCE={TENSORS_AT_ONCE}"),
        format!("-DEPSILON={:e}f", Norm::EPSILON),
        format!("-DMOMENTUM={:e}f", Norm::MOMENTUM),
        format!("-DAT_ONCE={}", dev("OC_AT_ONCE", 2)),
        format!("-DAT_ONCE_BACK={}", dev("OC_AT_ONCE_BACK", 2)),
        format!("-D{}", std::env::var("OC_DEFINE").unwrap_or("NOTHING".into())),
    ];
    let source = CString::new(
        std::env::var("OC_SRC").map_or(SOURCE.into(), |p| std::fs::read_to_string(p).unwrap()),
    )?;
    let program = nvrtc::result::create_program(&source, None)?;
    // SAFETY: the program lives until the last line, and NVRTC says how long its outputs are.
    unsafe {
        let compiled = || {
            if let Err(error) = nvrtc::result::compile_program(program, &options) {
                let log = nvrtc::result::get_program_log(program)?;
                return Err(anyhow!("{error}: {}", CStr::from_ptr(log.as_ptr()).to_string_lossy()));
            }
            let mut bytes = 0;
            nvrtc::sys::nvrtcGetCUBINSize(program, &mut bytes).result()?;
            let mut code = vec![0u8; bytes];
            nvrtc::sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
            Ok(code)
        };
        let code = compiled();
        nvrtc::result::destroy_program(program)?;
        code
    }
}

pub struct Program {
    module: Arc<CudaModule>,
    /// Whether a kernel's blocks may start while the one before it ends.
    overlaps: bool,
    /// The blocks that the GPU runs at once.
    resident: usize,
}

/// Queues a kernel of a [`Program`]: `launch!(program, stream, "name", [width, height], ...)`.
/// Each argument must have the layout of the kernel's, and point to as much as the kernel touches.
macro_rules! launch {
    ($program:expr, $stream:expr, $name:literal, $grid:expr $(, $argument:expr)* $(,)?) => {
        $program.launch($stream, $name, $grid, &mut [$(std::ptr::from_ref(&$argument).cast_mut().cast()),*])
    };
}
pub(super) use launch;

impl Program {
    pub fn load(context: &Arc<CudaContext>, code: Vec<u8>) -> Result<Self> {
        use sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let processors = context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        Ok(Self {
            module: context.load_module(Ptx::from_binary(code))?,
            overlaps: context.compute_capability()?.0 >= 9 && dev("OC_PDL", 0) > 0,
            resident: processors * dev("OC_BLOCKS", 1024 / THREADS),
        })
    }

    /// The grid for a map: one wave of blocks, or fewer where they would be idle.
    pub fn over(&self, pixels: usize, channels: usize) -> [usize; 2] {
        let (tiles, slots) = (channels / TILE, THREADS / (TILE / 8));
        [tiles, pixels.div_ceil(slots * dev("OC_LEAST", 1)).min(self.resident / tiles).max(1)]
    }

    /// For [`launch!`] alone.
    pub(super) fn launch(
        &self,
        stream: &CudaStream,
        name: &str,
        [width, height]: [usize; 2],
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        stream.context().bind_to_thread()?;
        let function = self.module.load_function(name)?;
        let mut overlap = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: Default::default(),
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: width.try_into()?,
            gridDimY: height.try_into()?,
            gridDimZ: 1,
            blockDimX: THREADS as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream.cu_stream(),
            attrs: &mut overlap,
            numAttrs: self.overlaps.into(),
        };
        let (function, arguments) = (function.cu_function(), arguments.as_mut_ptr());
        // SAFETY: see `launch!`. The driver copies the arguments before it returns.
        Ok(unsafe { sys::cuLaunchKernelEx(&config, function, arguments, std::ptr::null_mut()) }
            .result()?)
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
}
