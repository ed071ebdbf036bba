//! Candle's CPU tensors as plain slices.

use std::cell::Cell;

use candle_core::{
    CpuStorage, Device, InplaceOp1, Layout, Result, Storage, Tensor, WithDType, bail,
};
use rayon::prelude::*;

fn span(layout: &Layout) -> Result<std::ops::Range<usize>> {
    match layout.contiguous_offsets() {
        Some((start, end)) => Ok(start..end),
        None => bail!("expected a contiguous tensor"),
    }
}

/// Lends the values of a tensor on the CPU.
pub fn read<T: WithDType, R>(tensor: &Tensor, work: impl FnOnce(&[T]) -> R) -> Result<R> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    match &*storage {
        Storage::Cpu(storage) => Ok(work(&storage.as_slice()?[span(layout)?])),
        _ => bail!("expected a tensor on the CPU"),
    }
}

/// Lends the values of a contiguous f32 tensor on the CPU, to be changed in place.
pub fn write(tensor: &Tensor, work: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    struct Lend<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [f32]) -> Result<()>> InplaceOp1 for Lend<F> {
        fn name(&self) -> &'static str {
            "write"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            match (storage, self.0.take()) {
                (CpuStorage::F32(values), Some(work)) => work(&mut values[span(layout)?]),
                _ => bail!("expected an f32 tensor"),
            }
        }
    }

    tensor.inplace_op1(&Lend(Cell::new(Some(work))))
}

/// Copies an A x B x C tensor on the CPU into C x B x A order, which takes a convolution's weights
/// between PyTorch's layout and ours. Candle's own strided copy takes ten times as long.
pub fn transpose(tensor: &Tensor) -> Result<Tensor> {
    /// This many rows are written together, which uses up one cache line of each row that is read.
    const STRIP: usize = 16;
    let (a, b, c) = tensor.dims3()?;
    let mut result = vec![0f32; a * b * c];
    read(tensor, |source: &[f32]| {
        let strips = result.par_chunks_mut(STRIP * b * a).enumerate();
        strips.for_each(|(strip, rows)| {
            for (j, i) in (0..b).flat_map(|j| (0..a).map(move |i| (j, i))) {
                let line = &source[(i * b + j) * c + strip * STRIP..];
                for (row, value) in rows.chunks_exact_mut(b * a).zip(line) {
                    row[j * a + i] = *value;
                }
            }
        });
    })?;
    Tensor::from_vec(result, (c, b, a), &Device::Cpu)
}

/// Has the allocator keep what candle's tensors free, for the next step's. By default glibc hands
/// it back to the system, and each page then costs a fault again, on one thread.
#[allow(unsafe_code)]
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, megabytes) in [(libc::M_MMAP_THRESHOLD, 32), (libc::M_TOP_PAD, 64)] {
        // SAFETY: it takes two integers, and glibc refuses a value that is out of range.
        unsafe { libc::mallopt(setting, megabytes << 20) };
    }
}
