//! Choosing the device, the back end, the precision and the threads.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use candle_core::Device;

use super::cpu::{CACHES, Target};
use super::cuda::Gpu;
use super::reference::Reference;
use super::{ComputeOptions, Format, KernelChoice, Kernels, Precision};
use crate::memory::Memory;

/// Where and how the arithmetic runs. A GPU serves one thread of a process at a time: the clones
/// share one queue of work, and opening or closing another would break a graph's recording.
#[derive(Clone)]
pub struct Compute {
    processor: Processor,
    tuned: bool,
    /// Whether the user left the precision to us.
    may_quantise: bool,
    /// ResNets run on this CPU if the GPU's convolutions failed their self-check. Candle's own
    /// convolutions on the GPU would be slower still.
    resnets_on: Option<Target>,
    fails_transformers: bool,
}

#[derive(Clone)]
enum Processor {
    Cpu(Target),
    Gpu(Arc<Gpu>),
}

/// Why a GPU's kernels cannot be trusted with each family of bodies, if they cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Faults {
    pub resnet: Option<String>,
    pub transformer: Option<String>,
}

impl Compute {
    pub(super) fn cpu(options: ComputeOptions) -> Result<Self> {
        Ok(Self::on(Processor::Cpu(Target::choose(options.precision)?), options))
    }

    pub(super) fn gpu(gpu: Arc<Gpu>, faults: &Faults, options: ComputeOptions) -> Result<Self> {
        let stand_in =
            |_: &String| Target::choose(options.precision).or(Target::choose(Precision::F32));
        Ok(Self {
            resnets_on: faults.resnet.as_ref().map(stand_in).transpose()?,
            fails_transformers: faults.transformer.is_some(),
            ..Self::on(Processor::Gpu(gpu), options)
        })
    }

    fn on(processor: Processor, options: ComputeOptions) -> Self {
        Self {
            processor,
            tuned: options.kernels == KernelChoice::Tuned,
            may_quantise: options.precision == Precision::Auto,
            resnets_on: None,
            fails_transformers: false,
        }
    }

    /// Makes a GPU use our kernels even if they failed its self-check.
    pub fn despite_faults(self) -> Self {
        Self { resnets_on: None, fails_transformers: false, ..self }
    }

    /// Lists the reference, and then every instruction set and precision that this processor has.
    pub fn all() -> impl Iterator<Item = Self> {
        let tuned = |target| Self {
            may_quantise: false,
            ..Self::on(Processor::Cpu(target), ComputeOptions::default())
        };
        let all = move || Target::available().map(tuned);
        all().take(1).map(|first| first.reference()).chain(all())
    }

    /// The reference kernels on the same device.
    pub fn reference(&self) -> Self {
        Self { tuned: false, ..self.clone() }
    }

    /// A ResNet falls back to the CPU if the GPU failed its self-check on convolutions. One with
    /// `bottlenecks` spends half of its time in 1x1 convolutions, which can multiply bytes.
    pub fn for_resnet(&self, bottlenecks: bool) -> Self {
        let compute = match self.resnets_on.filter(|_| self.tuned) {
            Some(target) => Self { processor: Processor::Cpu(target), ..self.clone() },
            None => self.clone(),
        };
        // AMX multiplies bf16 so fast that rounding to bytes is not known to pay there.
        let has_amx = matches!(&compute.processor, Processor::Cpu(target) if target.name == "amx");
        if bottlenecks && !has_amx { compute.quantising() } else { compute }
    }

    /// A transformer falls back to the reference if the GPU failed its self-check on a block.
    pub fn for_transformer(&self) -> Self {
        match &self.processor {
            Processor::Gpu(_) if self.fails_transformers => self.reference(),
            _ => self.quantising(),
        }
    }

    /// A CPU multiplies bytes in inference, unless the user chose a precision.
    fn quantising(&self) -> Self {
        match &self.processor {
            Processor::Cpu(target) if self.may_quantise => {
                Self { processor: Processor::Cpu(target.quantising()), ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// Whether its kernels are our own.
    pub fn is_tuned(&self) -> bool {
        self.tuned
    }

    /// Whether linear layers and wide 1x1 convolutions multiply bytes wherever they do not learn.
    pub fn quantises(&self) -> bool {
        self.tuned && matches!(&self.processor, Processor::Cpu(target) if target.quantises)
    }

    pub fn device(&self) -> &Device {
        match &self.processor {
            Processor::Cpu(_) => &Device::Cpu,
            Processor::Gpu(gpu) => gpu.device(),
        }
    }

    pub fn format(&self) -> Format {
        match &self.processor {
            Processor::Cpu(target) if self.tuned => target.format,
            Processor::Gpu(gpu) if self.tuned && gpu.is_bf16() => Format::Bf16,
            _ => Format::F32,
        }
    }

    /// Whether its products have fewer bits than f32.
    #[cfg(test)]
    pub fn rounds(&self) -> bool {
        self.format() != Format::F32 || self.quantises()
    }

    /// Describes all that decides how inference rounds, as part of a cache's key. It is `None` if
    /// the batch or the number of threads might change a result, which only the tuned CPU kernels
    /// rule out.
    pub fn exact_arithmetic(&self) -> Option<String> {
        let Processor::Cpu(Target { name, format, quantises, .. }) = &self.processor else {
            return None;
        };
        self.tuned.then(|| format!("{name} {format:?} {quantises} {} {}", CACHES.l1, CACHES.l2))
    }

    /// A fresh back end, for one model.
    pub fn kernels(&self) -> Box<dyn Kernels> {
        let tuned = match &self.processor {
            _ if !self.tuned => None,
            Processor::Cpu(target) => (target.kernels)(),
            Processor::Gpu(gpu) => Some(gpu.kernels()),
        };
        tuned.unwrap_or_else(|| Box::new(Reference::new(self.device().clone())))
    }

    /// Estimates the bytes that training takes for each value that a convolution puts out: the
    /// value, the blocks' sums, and the gradients in flight. A GPU keeps the normalised value too.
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
        if self.device().is_cpu() && self.format() == Format::Bf16 { 2 } else { 4 }
    }

    /// The bytes that the device has.
    pub fn total_memory(&self) -> u64 {
        match &self.processor {
            Processor::Cpu(_) => Memory::now().total,
            Processor::Gpu(gpu) => gpu.total_memory(),
        }
    }

    /// The bytes that the device can still give.
    pub fn free_memory(&self) -> Result<u64> {
        match &self.processor {
            Processor::Cpu(_) => Ok(Memory::now().available),
            Processor::Gpu(gpu) => gpu.free_memory(),
        }
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.processor {
            Processor::Cpu(target) => {
                let threads = rayon::current_num_threads();
                write!(f, "cpu, {threads} thread{}, ", if threads == 1 { "" } else { "s" })?;
                if self.tuned {
                    write!(f, "{}, ", target.name)?;
                }
            }
            Processor::Gpu(gpu) => write!(f, "{}, ", gpu.name())?,
        }
        let kernels = if self.tuned { "" } else { "candle's kernels, " };
        let bytes = if self.quantises() { " and i8" } else { "" };
        write!(f, "{kernels}{}{bytes}", format!("{:?}", self.format()).to_lowercase())
    }
}
