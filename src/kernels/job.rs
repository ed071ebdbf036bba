//! Work that is done again and again on new inputs, and results that may still be on their way.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor, TensorId};

use super::Kernels;
use crate::size::Size;

/// A batch as the loader makes it: `count` x height x width x RGB bytes.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub pixels: &'a [u8],
    pub count: usize,
    pub size: Size,
}

/// Something that differs from one run of a [`Job`] to the next.
#[derive(Clone)]
pub enum Input<'a> {
    Images(Images<'a>),
    /// An f32 tensor, on the CPU or on the back end's device.
    Numbers(Tensor),
}

impl Input<'_> {
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Images(Images { count, size, .. }) => vec![*count, size.height, size.width, 3],
            Self::Numbers(numbers) => numbers.dims().to_vec(),
        }
    }

    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        match self {
            Self::Images(Images { pixels, .. }) => {
                let bytes: usize = self.shape().iter().product();
                ensure!(bytes > 0 && bytes == pixels.len(), "a batch's bytes do not fit its shape");
                Ok(Tensor::from_slice(pixels, self.shape(), device)?)
            }
            Self::Numbers(numbers) => Ok(numbers.to_device(device)?),
        }
    }
}

/// Takes a job's inputs, as tensors on the device, to its f32 result.
pub type Work<'a> = dyn FnMut(&mut dyn Kernels, &[Tensor]) -> Result<Tensor> + Send + 'a;

/// All that decides what a model's job does, apart from its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobKind {
    /// Runs the body and the head.
    Infer,
    /// Runs the body, and pools its output into the features that the head reads.
    Features,
    /// Runs the head alone, on features.
    Head,
    Learn {
        /// The id of one of the optimiser's moments tells optimisers apart, since no two tensors
        /// ever have the same id.
        optimiser: Option<TensorId>,
        /// Whether the body's statistics are pinned.
        pinned: bool,
    },
}

pub struct Job<'a> {
    pub kind: JobKind,
    /// Whether a GPU may record what `work` does, and replay that for any later job with the same
    /// kind and shapes. `work` must then do the same each time, read nothing of a batch but its
    /// inputs and no result, and change tensors only in place.
    pub repeats: bool,
    pub inputs: Vec<Input<'a>>,
    pub work: &'a mut Work<'a>,
}

impl Job<'_> {
    /// Does the work call by call.
    pub(super) fn run(self, kernels: &mut dyn Kernels, device: &Device) -> Result<Pending> {
        let inputs = self.inputs.iter().map(|input| input.to_tensor(device));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let tensor = on_pool(|| (self.work)(kernels, &inputs))?.detach();
        Ok(Pending { tensor, fetch: None })
    }
}

/// Runs `work` on a thread of the pool. From outside, each of a pass's hundreds of parallel
/// regions would put the caller to sleep and wake it again.
pub fn on_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::scope(|_| work())
}

/// Waits for one job alone, where candle would wait for the later ones too.
type Fetch = Box<dyn FnOnce(&Tensor) -> Result<Vec<f32>> + Send>;

/// A job's result, which a GPU may not have reached yet.
pub struct Pending {
    /// Further work on the device can take it at once.
    pub tensor: Tensor,
    pub(super) fetch: Option<Fetch>,
}

impl Pending {
    /// Waits for the result, and gives its numbers in order.
    pub fn read(self) -> Result<Vec<f32>> {
        match self.fetch {
            Some(fetch) => fetch(&self.tensor),
            None => Ok(self.tensor.flatten_all()?.to_vec1()?),
        }
    }
}

/// Results, each with a note, that are read late enough for a GPU never to run out of work.
pub struct Backlog<T>(VecDeque<(T, Pending)>);

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Backlog<T> {
    /// The jobs that stay queued while an older one is waited for.
    const DEPTH: usize = 2;

    pub fn push(&mut self, note: T, result: Pending) {
        self.0.push_back((note, result));
    }

    /// The oldest result, if it is due or `all` are wanted.
    pub fn pop(&mut self, all: bool) -> Result<Option<(T, Vec<f32>)>> {
        let all = all || self.0.len() > Self::DEPTH;
        let due = all || self.0.front().is_some_and(|(_, result)| result.fetch.is_none());
        let oldest = due.then(|| self.0.pop_front()).flatten();
        oldest.map(|(note, result)| Ok((note, result.read()?))).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_holds_back_only_the_newest_queued_results() -> Result<()> {
        let tensor = Tensor::new(&[7f32], &Device::Cpu)?;
        let queued =
            || Pending { tensor: tensor.clone(), fetch: Some(Box::new(|_| Ok(vec![1.0]))) };
        let mut backlog = Backlog::default();
        backlog.push(0, Pending { tensor: tensor.clone(), fetch: None });
        (1..=2).for_each(|note| backlog.push(note, queued()));
        assert_eq!([backlog.pop(false)?, backlog.pop(false)?], [Some((0, vec![7.0])), None]);
        backlog.push(3, queued());
        assert_eq!([backlog.pop(false)?, backlog.pop(false)?], [Some((1, vec![1.0])), None]);
        assert_eq!(backlog.pop(true)?, Some((2, vec![1.0])));
        Ok(())
    }
}
