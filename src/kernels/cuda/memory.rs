//! Device memory at addresses that a graph can rely on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use candle_core::cuda::CudaStorageSlice;
use candle_core::cuda::cudarc::driver::{CudaSlice, CudaStream, DevicePtr, sys};
use candle_core::{DType, Storage, Tensor};

use super::Gpu;

/// A pointer on the device. Kernels take 0 as null.
pub type Address = sys::CUdeviceptr;

/// Makes an uninitialised tensor, for a kernel to fill.
pub fn blank(gpu: &Gpu, shape: &[usize]) -> Result<Tensor> {
    // SAFETY: any bits are an f32.
    Ok(unsafe { Tensor::empty(shape, DType::F32, gpu.device()) }?)
}

/// Fails unless the tensor is contiguous.
pub fn address(tensor: &Tensor) -> Result<Address> {
    ensure!(tensor.is_contiguous(), "expected a contiguous tensor");
    start(tensor)
}

/// Returns a tensor's address, if it is contiguous and holds `count` values of f32.
pub fn floats(tensor: &Tensor, count: usize) -> Result<Address> {
    ensure!(
        tensor.dtype() == DType::F32 && tensor.elem_count() == count,
        "expected {count} values of f32, and found {:?} of {:?}",
        tensor.shape(),
        tensor.dtype()
    );
    address(tensor)
}

/// Returns the address of the first value of a tensor of f32 or bytes, whatever its strides.
pub fn start(tensor: &Tensor) -> Result<Address> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cuda(storage) = &*storage else { bail!("expected a tensor on the GPU") };
    let start = match &storage.slice {
        CudaStorageSlice::F32(values) => values.device_ptr(values.stream()).0,
        CudaStorageSlice::U8(bytes) => bytes.device_ptr(bytes.stream()).0,
        _ => bail!("expected f32 or bytes"),
    };
    Ok(start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as Address)
}

/// Memory that begins as zeros.
pub struct Block {
    pub address: Address,
    pub bytes: usize,
    _owner: CudaSlice<u8>,
}

impl Block {
    pub fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        // The graph would own it. The run before a recording has taken all that is needed.
        let idle = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        ensure!(stream.capture_status()? == idle, "a job differs from its first run");
        let owner = stream.alloc_zeros(bytes)?;
        let address = owner.device_ptr(stream).0;
        Ok(Self { address, bytes, _owner: owner })
    }
}

/// Lends blocks, and frees none while it lives. A block may come back as soon as its last use is
/// queued, so one pool serves one stream.
#[derive(Clone)]
pub struct Pool {
    stream: Arc<CudaStream>,
    /// The free blocks are listed by size. The last one back is lent first, since the cache may
    /// still hold it.
    free: Arc<Mutex<HashMap<usize, Vec<Block>>>>,
    /// The last is the largest. Graphs may still use the others, which together are smaller.
    workspaces: Arc<Mutex<Vec<Block>>>,
}

pub struct Buffer {
    block: Option<Block>,
    pool: Pool,
}

impl Pool {
    pub fn new(stream: &Arc<CudaStream>) -> Self {
        Self { stream: stream.clone(), free: Arc::default(), workspaces: Arc::default() }
    }

    pub fn take(&self, bytes: usize) -> Result<Buffer> {
        let kept = self.free().get_mut(&bytes).and_then(Vec::pop);
        let block = kept.map_or_else(|| Block::new(&self.stream, bytes), Ok)?;
        Ok(Buffer { block: Some(block), pool: self.clone() })
    }

    /// Lends at least `bytes`, for one call on the pool's stream.
    pub fn workspace(&self, bytes: usize) -> Result<Address> {
        let mut blocks = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        if blocks.last().is_none_or(|block| block.bytes < bytes) {
            blocks.push(Block::new(&self.stream, bytes.max(32 << 20).next_power_of_two())?);
        }
        Ok(blocks[blocks.len() - 1].address)
    }

    fn free(&self) -> MutexGuard<'_, HashMap<usize, Vec<Block>>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Buffer {
    pub fn address(&self) -> Address {
        self.block.as_ref().map_or(0, |block| block.address)
    }

    /// The address, if there is room for `count` activations.
    pub fn holding(&self, gpu: &Gpu, count: usize) -> Result<Address> {
        let bytes = self.block.as_ref().map_or(0, |block| block.bytes);
        ensure!(bytes >= gpu.bytes(count), "{bytes} bytes cannot hold a map of {count} values");
        Ok(self.address())
    }
}

pub fn or_null(buffer: Option<&Buffer>) -> Address {
    buffer.map_or(0, Buffer::address)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.pool.free().entry(block.bytes).or_default().push(block);
        }
    }
}
