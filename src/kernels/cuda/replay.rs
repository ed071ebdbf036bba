//! Jobs as CUDA graphs, and the uploads that feed them.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::cuda::cudarc::driver::sys::{
    CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode,
};
use candle_core::cuda::cudarc::driver::{
    CudaEvent, CudaGraph, CudaStream, PinnedHostSlice, result,
};
use candle_core::{DType, Tensor};

use super::memory::{Address, Block, address, floats};
use super::{Cuda, Gpu};
use crate::kernels::{Input, Job, JobKind, Pending, host, on_pool};

/// A job's kind, and the shapes of its inputs.
pub type Key = (JobKind, Vec<Vec<usize>>);

pub struct Recording {
    graph: CudaGraph,
    /// Where the graph reads and writes.
    inputs: Vec<Tensor>,
    output: Tensor,
}

// SAFETY: a graph may move between threads, as long as they take turns.
unsafe impl Send for Recording {}

impl Cuda {
    /// A job's first run goes call by call, which also plans and allocates. It is then recorded.
    pub(super) fn replay(&mut self, job: Job) -> Result<Pending> {
        let gpu = self.gpu.clone();
        let key = (job.kind, job.inputs.iter().map(Input::shape).collect());
        let result = if let Some(Recording { graph, inputs, output }) = self.recordings.get(&key) {
            self.uploads.send(&gpu, &job.inputs, inputs)?;
            graph.launch()?;
            output.copy()?
        } else {
            let inputs = self.upload(&job.inputs)?;
            // Candle keeps its small uploads per thread, and the pool's threads outlive any graph.
            let recording = on_pool(|| {
                let _uploads = gpu.device().as_cuda_device()?.enable_cuda_graph_htod_cache();
                let output = (job.work)(self, &inputs)?.detach().force_contiguous()?;
                let graph = record(gpu.stream(), || {
                    let result = (job.work)(self, &inputs)?.detach().contiguous()?;
                    let from = floats(&result, output.elem_count())?;
                    // SAFETY: the result has as many values as the output, of the same type.
                    unsafe { copy(gpu.stream(), from, &output) }
                })?;
                anyhow::Ok(Recording { graph, inputs, output })
            })?;
            self.recordings.entry(key).insert_entry(recording).get().output.copy()?
        };
        self.pending(result)
    }

    /// Queues a job call by call.
    pub(super) fn call(&mut self, job: Job) -> Result<Pending> {
        let inputs = self.upload(&job.inputs)?;
        let result = on_pool(|| (job.work)(self, &inputs))?;
        self.pending(result.detach().contiguous()?)
    }

    fn upload(&mut self, inputs: &[Input]) -> Result<Vec<Tensor>> {
        let room = |input: &Input| {
            let dtype = if matches!(input, Input::Images(_)) { DType::U8 } else { DType::F32 };
            // SAFETY: any bits are a value of either, and all are overwritten.
            unsafe { Tensor::empty(input.shape(), dtype, self.gpu.device()) }
        };
        let targets: Vec<_> = inputs.iter().map(room).collect::<Result<_, _>>()?;
        self.uploads.send(&self.gpu, inputs, &targets)?;
        Ok(targets)
    }

    /// Wraps a `result` that will be complete once all that has been queued is done.
    fn pending(&self, result: Tensor) -> Result<Pending> {
        let gpu = self.gpu.clone();
        let done = gpu.stream().record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?;
        let fetch = move |result: &Tensor| {
            done.synchronize()?;
            let mut values = vec![0f32; result.elem_count()];
            let from = floats(result, values.len())?;
            // SAFETY: the tensor has as many, and the copy ends before either is touched.
            unsafe { result::memcpy_dtoh_async(&mut values, from, gpu.transfers.cu_stream()) }?;
            gpu.transfers.synchronize()?;
            Ok(values)
        };
        Ok(Pending { tensor: result, fetch: Some(Box::new(fetch)) })
    }
}

/// Records what `work` queues, without running it. Every tensor that it makes must be gone when it
/// ends.
fn record(stream: &Arc<CudaStream>, work: impl FnOnce() -> Result<()>) -> Result<CudaGraph> {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    let worked = work();
    let graph = stream.end_capture(CUgraphInstantiate_flags(0));
    worked?;
    graph?.context("the job did nothing")
}

fn bytes_of(tensor: &Tensor) -> usize {
    tensor.elem_count() * tensor.dtype().size_in_bytes()
}

/// Fills `to` from the device's memory.
///
/// # Safety
///
/// `from` must be the address of as many bytes as `to` has.
unsafe fn copy(stream: &CudaStream, from: Address, to: &Tensor) -> Result<()> {
    // SAFETY: the count is the target's, and the caller answers for the source.
    Ok(unsafe { result::memcpy_dtod_async(address(to)?, from, bytes_of(to), stream.cu_stream()) }?)
}

/// Inputs cross on a stream of their own while earlier jobs run, by two slots in turn.
#[derive(Default)]
pub struct Uploads([Option<Slot>; 2]);

struct Slot {
    pinned: PinnedHostSlice<u8>,
    landing: Block,
    /// Passes once the job's inputs have left `landing`.
    emptied: CudaEvent,
}

impl Slot {
    fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        // SAFETY: only the part that has been written is read.
        let pinned = unsafe { stream.context().alloc_pinned(bytes) }?;
        let landing = Block::new(stream, bytes)?;
        let emptied = stream.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?;
        Ok(Self { pinned, landing, emptied })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // After a failure there is nothing left to wait for.
        let _ = self.emptied.synchronize();
    }
}

impl Uploads {
    /// Queues the copy of each input into its target.
    fn send(&mut self, gpu: &Gpu, inputs: &[Input], targets: &[Tensor]) -> Result<()> {
        let crosses = |input: &Input| !matches!(input, Input::Numbers(it) if it.device().is_cuda());
        let crossing = inputs.iter().zip(targets).filter(|(input, _)| crosses(input));
        let stream = gpu.stream();
        let room = crossing.map(|(_, it)| bytes_of(it)).sum::<usize>().max(1);
        self.0.swap(0, 1);
        let kept = self.0[0].take().filter(|slot| slot.landing.bytes >= room);
        let slot = self.0[0].insert(kept.map_or_else(|| Slot::new(stream, room), Ok)?);
        slot.emptied.synchronize()?;

        let pinned = slot.pinned.as_mut_slice()?;
        let mut used = 0;
        let mut sources = Vec::new();
        for (input, target) in inputs.iter().zip(targets) {
            let mut stage = |bytes: &[u8]| {
                ensure!(bytes.len() == bytes_of(target), "an input's bytes do not fit its shape");
                pinned[used..][..bytes.len()].copy_from_slice(bytes);
                used += bytes.len();
                Ok(slot.landing.address + (used - bytes.len()) as Address)
            };
            sources.push(match input {
                Input::Images(images) => stage(images.pixels)?,
                Input::Numbers(numbers) if numbers.device().is_cpu() => {
                    host::read(numbers, |values: &[f32]| stage(bytemuck::cast_slice(values)))??
                }
                Input::Numbers(numbers) => floats(numbers, target.elem_count())?,
            });
        }
        // SAFETY: both ends have `used` bytes, and are left alone until `emptied`.
        unsafe {
            result::memcpy_htod_async(
                slot.landing.address,
                &pinned[..used],
                gpu.transfers.cu_stream(),
            )
        }?;
        stream.join(&gpu.transfers)?;
        for (from, to) in sources.into_iter().zip(targets) {
            // SAFETY: each source has been held to its target's length above.
            unsafe { copy(stream, from, to) }?;
        }
        Ok(slot.emptied.record(stream)?)
    }
}
