//! Starting a GPU while other work goes on, and what to do if it cannot be used.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::cuda::{self, Gpu};
use super::{Compute, ComputeOptions, DeviceChoice, Faults, KernelChoice, Precision};
use crate::progress::{Progress, Silent};

impl Compute {
    pub fn new(options: ComputeOptions) -> Result<Self> {
        Self::start(options)?.wait(&Silent)
    }

    /// Like [`Self::new`], but it tells `progress` when it takes a GPU.
    pub fn announced(options: ComputeOptions, progress: &dyn Progress) -> Result<Self> {
        let compute = Self::start(options)?.wait(progress)?;
        if !compute.device().is_cpu() {
            progress.note(&format!("computing on {compute}"));
        }
        Ok(compute)
    }

    /// Refuses at once what cannot work, and leaves the slow part to [`Starting::wait`].
    pub fn start(options: ComputeOptions) -> Result<Starting> {
        Starting::new(options, 0)
    }
}

type Opened = Result<(Arc<Gpu>, Faults)>;

/// A [`Compute`] whose GPU starts on another thread. Dropping it waits for that thread.
pub struct Starting {
    options: ComputeOptions,
    ready: Option<Compute>,
    gpu: Option<Receiver<Opened>>,
}

impl Starting {
    /// A start that takes longer than this is a GPU's first, which compiles the kernels.
    const USUAL: Duration = Duration::from_secs(2);

    /// Refuses at once what cannot work. Where the device is left to us, processes that are given
    /// different `turn`s spread over the GPUs.
    pub fn new(options: ComputeOptions, turn: usize) -> Result<Self> {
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
            DeviceChoice::Auto if cuda::has_driver() && turn == 0 => 0,
            DeviceChoice::Auto if cuda::has_driver() => turn % cuda::count().max(1),
            _ => return Ok(Compute::cpu(options)?.into()),
        };
        let (sender, gpu) = mpsc::channel();
        std::thread::spawn(move || sender.send(cuda::open(ordinal, precision)).ok());
        let starting = Self { options, ready: None, gpu: Some(gpu) };
        if options.device != DeviceChoice::Auto {
            cuda::require(ordinal, precision)?;
        }
        Ok(starting)
    }

    /// Where the device was left to us and the GPU cannot be used, this gives the CPU.
    pub fn wait(mut self, progress: &dyn Progress) -> Result<Compute> {
        let Some(gpu) = self.gpu.take() else {
            return self.ready.take().context("no device is starting");
        };
        let opened = gpu.recv_timeout(Self::USUAL).or_else(|cause| {
            if cause == RecvTimeoutError::Timeout {
                progress.note("starting the GPU; its first run compiles kernels and checks them");
            }
            gpu.recv()
        });
        match opened.context("the GPU's start broke off")? {
            Ok((gpu, faults)) => {
                if self.options.kernels == KernelChoice::Tuned {
                    warn(&faults, progress);
                }
                Compute::gpu(gpu, &faults, self.options)
            }
            Err(cause) if self.options.device == DeviceChoice::Auto => {
                progress.note(&format!("using the CPU, because {cause:#}"));
                Compute::cpu(self.options)
            }
            Err(cause) => Err(cause),
        }
    }
}

fn warn(Faults { resnet, transformer }: &Faults, progress: &dyn Progress) {
    let remedies = [
        (resnet, "ResNets run on the CPU"),
        (transformer, "DINOv2 runs on candle's slower operations"),
    ];
    for (fault, remedy) in remedies {
        if let Some(cause) = fault {
            progress
                .note(&format!("warning: {remedy}, because our kernels fail on this GPU: {cause}"));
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
