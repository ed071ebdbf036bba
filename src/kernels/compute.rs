//! Choosing the device, the back end, the precision and the threads.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use candle_core::Device;

use super::cpu::Target;
use super::cuda::{self, Gpu};
use super::reference::Reference;
use super::{ComputeOptions, DeviceChoice, Format, KernelChoice, Kernels, Precision};
use crate::memory::Memory;
use crate::progress::{Progress, Silent};

/// Where and how the arithmetic runs. A GPU serves one thread of a process at a time: the clones
/// share one queue of work, and opening or closing another would break a graph's recording.
#[derive(Clone)]
pub struct Compute {
    hardware: Hardware,
    tuned: bool,
    /// Whether the user left the precision to us.
    may_quantise: bool,
}

#[derive(Clone)]
enum Hardware {
    Cpu(Target),
    Gpu(Arc<Gpu>),
}

/// A [`Compute`] whose GPU starts on another thread. Dropping it waits for that thread.
pub struct Starting {
    options: ComputeOptions,
    ready: Option<Compute>,
    gpu: Option<Receiver<Result<Gpu>>>,
}

impl Compute {
    pub fn new(options: ComputeOptions) -> Result<Self> {
        Self::start(options)?.wait(&Silent)
    }

    /// [`Self::new`], which says so if it takes a GPU.
    pub fn announced(options: ComputeOptions, progress: &dyn Progress) -> Result<Self> {
        let compute = Self::start(options)?.wait(progress)?;
        if !compute.device().is_cpu() {
            progress.note(&format!("computing on {compute}"));
        }
        Ok(compute)
    }

    /// Refuses at once what cannot work, and leaves the slow part to [`Starting::wait`].
    pub fn start(options: ComputeOptions) -> Result<Starting> {
        let precision = match options.kernels {
            KernelChoice::Tuned => options.precision,
            KernelChoice::Candle => {
                ensure!(
                    options.precision != Precision::Bf16,
                    "--kernels candle computes in f32 only"
                );
                Precision::F32
            }
        };
        let ordinal = match options.device {
            DeviceChoice::Cuda(ordinal) => ordinal,
            DeviceChoice::Auto if cuda::has_driver() => 0,
            _ => return Ok(Self::cpu(options)?.into()),
        };
        let (sender, gpu) = mpsc::channel();
        std::thread::spawn(move || sender.send(Gpu::open(ordinal, precision)).ok());
        let starting = Starting { options, ready: None, gpu: Some(gpu) };
        if options.device != DeviceChoice::Auto {
            cuda::require(ordinal, precision)?;
        }
        Ok(starting)
    }

    fn cpu(options: ComputeOptions) -> Result<Self> {
        Ok(Self::on(Hardware::Cpu(Target::choose(options.precision)?), options))
    }

    fn on(hardware: Hardware, options: ComputeOptions) -> Self {
        Self {
            hardware,
            tuned: options.kernels == KernelChoice::Tuned,
            may_quantise: options.precision == Precision::Auto,
        }
    }

    /// The reference, then every instruction set and precision that this processor has.
    pub fn all() -> impl Iterator<Item = Self> {
        let tuned =
            |target| Self { hardware: Hardware::Cpu(target), tuned: true, may_quantise: false };
        let all = move || Target::available().map(tuned);
        all().take(1).map(|first| first.reference()).chain(all())
    }

    /// The reference kernels on the same device.
    pub fn reference(&self) -> Self {
        Self { tuned: false, ..self.clone() }
    }

    /// What a transformer runs on. A CPU adds 8-bit products if it may, and a GPU takes candle's
    /// operations, since our CUDA kernels know only ResNets.
    pub fn for_transformer(&self) -> Self {
        match &self.hardware {
            Hardware::Cpu(target) if self.may_quantise => {
                Self { hardware: Hardware::Cpu(target.quantising()), ..self.clone() }
            }
            Hardware::Cpu(_) => self.clone(),
            Hardware::Gpu(_) => self.reference(),
        }
    }

    /// Whether its kernels are our own.
    pub fn is_tuned(&self) -> bool {
        self.tuned
    }

    /// Whether a transformer multiplies bytes wherever it does not learn.
    pub fn quantises(&self) -> bool {
        self.tuned && matches!(&self.hardware, Hardware::Cpu(target) if target.quantises)
    }

    pub fn device(&self) -> &Device {
        match &self.hardware {
            Hardware::Cpu(_) => &Device::Cpu,
            Hardware::Gpu(gpu) => gpu.device(),
        }
    }

    pub fn format(&self) -> Format {
        match &self.hardware {
            Hardware::Cpu(target) if self.tuned => target.format,
            Hardware::Gpu(gpu) if self.tuned && gpu.is_bf16() => Format::Bf16,
            _ => Format::F32,
        }
    }

    /// Whether its products have fewer bits than f32.
    pub fn rounds(&self) -> bool {
        self.format() != Format::F32 || self.quantises()
    }

    /// A fresh back end, for one model.
    pub fn kernels(&self) -> Box<dyn Kernels> {
        let tuned = match &self.hardware {
            _ if !self.tuned => None,
            Hardware::Cpu(target) => (target.kernels)(),
            Hardware::Gpu(gpu) => Some(gpu.kernels()),
        };
        tuned.unwrap_or_else(|| Box::new(Reference::new(self.device().clone())))
    }

    /// About the memory that training takes for each value that a convolution puts out: the value,
    /// the blocks' sums, and the gradients in flight. A GPU keeps the normalised value too.
    pub fn bytes_per_activation(&self) -> usize {
        let copies = if self.device().is_cpu() { 2 } else { 3 };
        match self.tuned {
            true if self.format() == Format::Bf16 => 2 * copies,
            true => 4 * copies,
            false => 16,
        }
    }

    /// The bytes that [`Kernels::keep`] takes for each value.
    pub fn bytes_per_kept_value(&self) -> usize {
        if self.format() == Format::Bf16 { 2 } else { 4 }
    }

    /// The bytes that the device can still give.
    pub fn free_memory(&self) -> Result<u64> {
        match &self.hardware {
            Hardware::Cpu(_) => Ok(Memory::now().available),
            Hardware::Gpu(gpu) => gpu.free_memory(),
        }
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.hardware {
            Hardware::Cpu(target) => {
                let threads = rayon::current_num_threads();
                write!(f, "cpu, {threads} thread{}, ", if threads == 1 { "" } else { "s" })?;
                if self.tuned {
                    write!(f, "{}, ", target.name)?;
                }
            }
            Hardware::Gpu(gpu) => write!(f, "{}, ", gpu.name())?,
        }
        let kernels = if self.tuned { "" } else { "candle's kernels, " };
        let bytes = if self.quantises() { " and i8" } else { "" };
        write!(f, "{kernels}{}{bytes}", format!("{:?}", self.format()).to_lowercase())
    }
}

impl Starting {
    /// Any later start takes less than this.
    const USUAL: Duration = Duration::from_secs(2);

    /// Where the device was left to us and the GPU cannot be used, this gives the CPU.
    pub fn wait(mut self, progress: &dyn Progress) -> Result<Compute> {
        let Some(gpu) = self.gpu.take() else {
            return self.ready.take().context("no device is starting");
        };
        let opened = gpu.recv_timeout(Self::USUAL).or_else(|cause| {
            if cause == RecvTimeoutError::Timeout {
                progress
                    .note("starting the GPU; on a machine's first run its driver compiles kernels");
            }
            gpu.recv()
        });
        match opened.context("the GPU's start broke off")? {
            Ok(gpu) => Ok(Compute::on(Hardware::Gpu(Arc::new(gpu)), self.options)),
            Err(cause) if self.options.device == DeviceChoice::Auto => {
                progress.note(&format!("using the CPU, because {cause:#}"));
                Compute::cpu(self.options)
            }
            Err(cause) => Err(cause),
        }
    }
}

impl From<Compute> for Starting {
    fn from(compute: Compute) -> Self {
        Self { options: ComputeOptions::default(), ready: Some(compute), gpu: None }
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        // NVIDIA's libraries may crash if the process ends while they start.
        self.gpu.take().map(|gpu| gpu.recv());
    }
}

/// Sizes the one thread pool that all work shares. The default honours a container's CPU limit.
///
/// Candle takes its settings from the environment alone, so call this first, before the program
/// starts any thread.
pub fn use_threads(threads: Option<usize>) -> Result<()> {
    const LIMIT: usize = 1024;
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.unwrap_or(available.min(LIMIT));
    ensure!((1..=LIMIT).contains(&threads), "the number of threads must be from 1 to {LIMIT}");
    // SAFETY: there is no other thread yet that could read the environment.
    unsafe {
        std::env::set_var("RAYON_NUM_THREADS", threads.to_string());
        // Candle's second pool spins between operations, on the cores that we need.
        std::env::set_var("CANDLE_NUM_THREADS", "1");
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global().context("cannot start the threads")
}
