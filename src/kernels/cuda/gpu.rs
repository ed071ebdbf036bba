//! Finding a GPU and starting it, or saying why that cannot be done.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::Device;
use candle_core::cuda::cudarc::driver::{CudaContext, CudaStream, result, sys};
use candle_core::cuda::kernels as candle;
use sys::CUdevice_attribute::*;

use super::Cuda;
use super::cudnn::{Cudnn, USUAL_WORKSPACE};
use super::libraries::{CUBLAS, CUDNN, CUDNN_GRAPH, CURAND, DRIVER, Library, MAJOR, NVRTC};
use super::program::{self, Program};
use super::proof::{self, Certificate};
use crate::kernels::{Faults, Kernels, Precision};

/// The first compute capability with bf16.
const AMPERE: i32 = 80;

/// A GPU with less free is not used. It might not hold the largest model and one image.
const LEAST_MEMORY: usize = 1_000_000_000;
/// This much memory is left for the code and buffers that NVIDIA's libraries load at their first
/// use, and for cuDNN's workspaces. Each of two streams keeps those that it has outgrown, which at
/// most doubles them.
const RESERVE: usize = (256 << 20) + 2 * 2 * USUAL_WORKSPACE;

/// The heads and the losses use these of candle's modules. The slowest to load comes first.
static CANDLE_MODULES: [candle::Module; 8] = [
    candle::BINARY,
    candle::UNARY,
    candle::INDEXING,
    candle::REDUCE,
    candle::CAST,
    candle::TERNARY,
    candle::AFFINE,
    candle::FILL,
];

pub struct Gpu {
    device: Device,
    name: String,
    memory: u64,
    bf16: bool,
    pub(super) program: Program,
    /// This one works on candle's stream.
    pub(super) main: Cudnn,
    /// This one has a stream of its own for weight gradients, which nothing needs before the
    /// update.
    pub(super) side: Cudnn,
    pub(super) transfers: Arc<CudaStream>,
}

pub fn has_driver() -> bool {
    DRIVER.load().is_ok()
}

/// How many GPUs the driver shows.
pub fn count() -> usize {
    if has_driver() { CudaContext::device_count().map_or(0, |count| count as usize) } else { 0 }
}

/// Fails if the GPU is missing or does not suit this build.
pub fn require(ordinal: usize, precision: Precision) -> Result<()> {
    capability(ordinal, precision).map(drop)
}

/// Returns the GPU's compute capability, such as 90 for an H100, if this build can use it.
fn capability(ordinal: usize, precision: Precision) -> Result<i32> {
    DRIVER.load().map_err(|cause| {
        anyhow!("there is no NVIDIA driver ({cause}); install one, or use --device cpu")
    })?;
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let dotted = |version: u32| format!("{}.{}", version / 1000, version % 1000 / 10);
    ensure!(
        version as u32 >= sys::CUDA_VERSION,
        "the NVIDIA driver serves CUDA {}, and this build needs {}; update the driver, or build \
         with an older toolkit",
        dotted(version as u32),
        dotted(sys::CUDA_VERSION),
    );
    let count = match CudaContext::device_count() {
        Err(result::DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        count => count.context("the NVIDIA driver does not start; see what `nvidia-smi` says")?,
    };
    match count as usize {
        0 => bail!(
            "the NVIDIA driver finds no GPU; see `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu"
        ),
        count => ensure!(
            ordinal < count,
            "there is no cuda:{ordinal}; the last GPU here is cuda:{}",
            count - 1
        ),
    }
    let device = result::device::get(ordinal as i32)?;
    let [major, minor, has_pools] = [
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
    ]
    // SAFETY: the driver has just given this device.
    .map(|attribute| unsafe { result::device::get_attribute(device, attribute) });
    let capability = 10 * major? + minor?;
    let name = result::device::get_name(device)?;
    ensure!(has_pools? != 0, "the {name}'s driver has no memory pools; use --device cpu");
    let target = candle::FILL.ptx().lines().find_map(|line| line.strip_prefix(".target sm_"));
    ensure!(
        target.is_none_or(|target| serves(target, capability)),
        "this build does not serve the {name}; build it with CUDA_COMPUTE_CAP={capability} as \
         docs/cuda.md describes"
    );
    ensure!(
        precision != Precision::Bf16 || capability >= AMPERE,
        "the {name} has no bf16; use --precision auto"
    );
    Ok(capability)
}

/// Code for `90` runs on any later GPU too, and code for `90a` does not. Only candle's kernels have
/// a target at build time. They run just the heads and losses, so a higher one gains nothing.
fn serves(target: &str, capability: i32) -> bool {
    let least = target.trim_end_matches(char::is_alphabetic);
    least.parse().is_ok_and(|number| capability == number || capability > number && least == target)
}

/// Fails if other programs have taken the GPU.
fn claim(ordinal: usize) -> Result<Arc<CudaContext>> {
    const ADVICE: &str = "stop the programs that `nvidia-smi` lists, or use --device cpu";
    let context = CudaContext::new(ordinal)
        .map_err(|cause| anyhow!("cuda:{ordinal} does not start ({cause}); {ADVICE}"))?;
    let (free, _) = context.mem_get_info()?;
    ensure!(
        free >= LEAST_MEMORY,
        "cuda:{ordinal} has only {} MB of memory free; {ADVICE}",
        free / 1_000_000
    );
    Ok(context)
}

fn missing(cause: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "a library of CUDA {MAJOR} or cuDNN 9 is missing ({cause}); install it, or add its folder \
         to LD_LIBRARY_PATH as docs/cuda.md describes"
    )
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts a GPU and, unless it has passed before, holds it to the CPU.
pub fn open(ordinal: usize, precision: Precision) -> Result<(Arc<Gpu>, Faults)> {
    let (gpu, code) = Gpu::start(ordinal, precision)?;
    let gpu = Arc::new(gpu);
    let Code { bytes, certificate, has_passed: false } = code else {
        return Ok((gpu, Faults::default()));
    };
    let faults = proof::find_faults(&gpu)?;
    if let Some(certificate) = certificate.filter(|_| faults == Faults::default()) {
        certificate.grant(&bytes);
    }
    Ok((gpu, faults))
}

/// Our kernels, compiled for one card.
struct Code {
    bytes: Vec<u8>,
    certificate: Option<Certificate>,
    has_passed: bool,
}

impl Code {
    fn find(ordinal: usize, capability: i32, bf16: bool) -> Result<Self> {
        let card = result::device::get_uuid(result::device::get(ordinal as i32)?)?;
        let certificate = Certificate::of(&format!("{:?}", card.bytes), bf16);
        let passed = certificate.as_ref().and_then(Certificate::code);
        let compile = || program::compile(capability, bf16).context("cannot compile our kernels");
        Ok(Self {
            has_passed: passed.is_some(),
            bytes: passed.map_or_else(compile, Ok)?,
            certificate,
        })
    }
}

impl Gpu {
    /// The parts that do not depend on each other start side by side.
    fn start(ordinal: usize, precision: Precision) -> Result<(Self, Code)> {
        thread::scope(|scope| {
            let libraries = [&CUBLAS, &CURAND, &CUDNN, &CUDNN_GRAPH, &NVRTC];
            let libraries = scope.spawn(move || libraries.into_iter().try_for_each(Library::load));
            let capability = capability(ordinal, precision)?;
            let bf16 = precision != Precision::F32 && capability >= AMPERE;
            let context = claim(ordinal)?;
            // Candle would load these one by one, and on a machine's first run each takes seconds.
            for module in &CANDLE_MODULES {
                let context = context.clone();
                scope.spawn(move || context.load_module(module.ptx().into()).map(drop));
            }
            joined(libraries).map_err(missing)?;
            let code = scope.spawn(move || Code::find(ordinal, capability, bf16));
            let device = Device::new_cuda_with_stream(ordinal)?;
            let stream = device.as_cuda_device()?.cuda_stream();
            let context = stream.context().clone();
            // SAFETY: candle has one stream, and we order the others' work by events of our own.
            unsafe { context.disable_event_tracking() };
            keep_freed_memory(&context)?;
            let main = Cudnn::new(stream, bf16)?;
            let side = Cudnn::new(context.new_stream()?, bf16)?;
            let code = joined(code)?;
            let gpu = Self {
                name: format!("cuda:{ordinal}, {}", context.name()?),
                memory: context.mem_get_info()?.1 as u64,
                transfers: context.new_stream()?,
                program: Program::load(&context, code.bytes.clone())?,
                main,
                side,
                device,
                bf16,
            };
            Ok((gpu, code))
        })
    }

    pub fn total_memory(&self) -> u64 {
        self.memory
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_bf16(&self) -> bool {
        self.bf16
    }

    pub(super) fn stream(&self) -> &Arc<CudaStream> {
        &self.main.stream
    }

    /// The bytes of so many activations.
    pub(super) fn bytes(&self, count: usize) -> usize {
        count * if self.bf16 { 2 } else { 4 }
    }

    pub fn free_memory(&self) -> Result<u64> {
        self.stream().synchronize()?;
        let context = self.stream().context();
        // SAFETY: both are the device's own, and give back only what is unused.
        unsafe {
            sys::cuMemPoolTrimTo(memory_pool(context)?, 0).result()?;
            sys::cuDeviceGraphMemTrim(context.cu_device()).result()?;
        }
        Ok(context.mem_get_info()?.0.saturating_sub(RESERVE) as u64)
    }

    pub fn kernels(self: &Arc<Self>) -> Box<dyn Kernels> {
        Box::new(Cuda::new(self.clone()))
    }
}

fn memory_pool(context: &CudaContext) -> Result<sys::CUmemoryPool> {
    // SAFETY: the context keeps its device.
    Ok(unsafe { result::device::get_default_mem_pool(context.cu_device()) }?)
}

/// By default the driver unmaps freed memory at every synchronisation, and maps it again.
fn keep_freed_memory(context: &CudaContext) -> Result<()> {
    let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    let mut all = u64::MAX;
    // SAFETY: this attribute is a `u64`.
    Ok(unsafe {
        sys::cuMemPoolSetAttribute(memory_pool(context)?, attribute, (&raw mut all).cast())
    }
    .result()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_serves_later_cards_unless_it_is_for_one_alone() {
        let served = |target| [75, 89, 90, 120].map(|capability| serves(target, capability));
        assert_eq!(served("80"), [false, true, true, true]);
        assert_eq!(served("90a"), [false, false, true, false]);
    }
}
