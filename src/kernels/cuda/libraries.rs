//! NVIDIA's libraries, opened when a GPU is first wanted.
//!
//! Candle links them in the usual way, and the program would then not even start where one is
//! missing. So this module defines each function that is called, as a jump through a pointer that
//! [`Library::load`] fills in, and the linker drops the libraries as unused. `.ci/run` checks that.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use candle_core::cuda::cudarc::driver::sys::CUDA_VERSION;

// Candle's quantised kernels, which we never run, register with the runtime before `main`.
#[link(name = "cudart_static", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// The major version of the toolkit that this was built with.
pub const MAJOR: u32 = CUDA_VERSION / 1000;

pub struct Library {
    name: &'static str,
    version: u32,
    functions: &'static [(&'static str, &'static AtomicPtr<()>)],
}

/// Stands in for a function until it is loaded. To each library, 1 is an error.
extern "C" fn unloaded() -> u32 {
    1
}

macro_rules! library {
    ($constant:ident, $name:literal, $version:expr, $($function:ident)*) => {
        #[allow(non_snake_case, non_upper_case_globals)]
        pub static $constant: Library = {
            mod pointers {
                $(
                    pub static $function: super::AtomicPtr<()> = super::AtomicPtr::new(super::unloaded as *mut ());
                    std::arch::global_asm!(
                        concat!(".globl ", stringify!($function)),
                        concat!(".hidden ", stringify!($function)),
                        concat!(stringify!($function), ": jmp qword ptr [rip + {}]"),
                        sym $function,
                    );
                )*
            }
            let functions = &[$((stringify!($function), &pointers::$function)),*];
            Library { name: $name, version: $version, functions }
        };
    };
}

library! { DRIVER, "cuda", 1,
    cuCtxDestroy_v2 cuCtxGetCurrent cuCtxSetCurrent cuCtxSynchronize cuDeviceGet cuDeviceGetAttribute
    cuDeviceGetCount cuDeviceGetDefaultMemPool cuDeviceGetName cuDeviceGetUuid cuDeviceGetUuid_v2
    cuDeviceGraphMemTrim cuDevicePrimaryCtxRelease_v2
    cuDevicePrimaryCtxRetain cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventElapsedTime
    cuEventElapsedTime_v2 cuEventRecord cuEventSynchronize cuGetErrorString cuGraphDestroy
    cuGraphExecDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuInit cuLaunchKernel
    cuMemAllocAsync cuMemAlloc_v2 cuMemFreeAsync cuMemFreeHost cuMemFree_v2
    cuMemGetInfo_v2 cuMemHostAlloc cuMemPoolSetAttribute cuMemPoolTrimTo cuMemcpyDtoDAsync_v2
    cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuMemcpyPeerAsync cuMemsetD8Async cuModuleGetFunction
    cuModuleLoad cuModuleLoadData cuModuleUnload cuStreamBeginCapture_v2 cuStreamCreate
    cuStreamDestroy_v2 cuStreamEndCapture cuStreamIsCapturing cuStreamSynchronize cuStreamWaitEvent
}

library! { NVRTC, "nvrtc", MAJOR,
    nvrtcCompileProgram nvrtcCreateProgram nvrtcDestroyProgram nvrtcGetCUBIN nvrtcGetCUBINSize
    nvrtcGetNumSupportedArchs nvrtcGetPTX nvrtcGetPTXSize nvrtcGetProgramLog nvrtcGetProgramLogSize
    nvrtcGetSupportedArchs
}

library! { CUBLAS, "cublas", MAJOR,
    cublasCreate_v2 cublasDestroy_v2 cublasDgemmStridedBatched cublasGemmStridedBatchedEx
    cublasSetStream_v2
}

library! { CURAND, "curand", 10,
    curandCreateGenerator curandDestroyGenerator curandGenerateNormal curandGenerateNormalDouble
    curandGenerateUniform curandGenerateUniformDouble curandSetGeneratorOffset
    curandSetPseudoRandomGeneratorSeed curandSetStream
}

library! { CUDNN, "cudnn", 9,
    cudnnBackendCreateDescriptor cudnnBackendDestroyDescriptor cudnnBackendExecute
    cudnnBackendFinalize cudnnBackendGetAttribute cudnnBackendSetAttribute cudnnConvolutionForward
    cudnnCreate cudnnCreateConvolutionDescriptor cudnnCreateFilterDescriptor
    cudnnCreateTensorDescriptor cudnnDestroy cudnnDestroyConvolutionDescriptor
    cudnnDestroyFilterDescriptor cudnnDestroyTensorDescriptor cudnnGetConvolutionForwardAlgorithm_v7
    cudnnGetConvolutionForwardWorkspaceSize cudnnSetConvolution2dDescriptor
    cudnnSetFilter4dDescriptor cudnnSetStream cudnnSetTensor4dDescriptor cudnnSetTensor4dDescriptorEx
}

// `libcudnn` is only a shim, which aborts the process if it cannot open this.
library! { CUDNN_GRAPH, "cudnn_graph", 9, }

/// The files that have been loaded.
static FILES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub fn files() -> impl Iterator<Item = PathBuf> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter()
}

impl Library {
    /// The library stays open until the process ends.
    pub fn load(&self) -> Result<()> {
        let file = CString::new(format!("lib{}.so.{}", self.name, self.version))?;
        // SAFETY: the strings end in a zero, `dlerror` has one after a failure, and no folder that the
        // loader has read is longer than `PATH_MAX`.
        unsafe {
            let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY);
            if library.is_null() {
                bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            }
            for &(name, pointer) in self.functions {
                let function = libc::dlsym(library, CString::new(name)?.as_ptr());
                if !function.is_null() {
                    pointer.store(function.cast(), Relaxed);
                }
            }
            let mut folder = [0u8; libc::PATH_MAX as usize];
            if libc::dlinfo(library, libc::RTLD_DI_ORIGIN, folder.as_mut_ptr().cast()) == 0 {
                let folder = OsStr::from_bytes(CStr::from_bytes_until_nul(&folder)?.to_bytes());
                let path = Path::new(folder).join(file.to_str()?);
                FILES.lock().unwrap_or_else(PoisonError::into_inner).insert(path);
            }
        }
        Ok(())
    }
}
