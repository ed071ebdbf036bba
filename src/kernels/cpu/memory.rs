//! Buffers that are reused from step to step. Fresh memory costs a page fault for each page, which
//! would take a quarter of a step.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::Pod;

const HUGE_PAGE: usize = 2 << 20;

/// Memory that starts on a huge page.
#[cfg(not(test))]
struct Pages {
    map: memmap2::MmapMut,
    bytes: std::ops::Range<usize>,
}

#[cfg(not(test))]
impl Pages {
    fn new(bytes: usize) -> Self {
        let map = memmap2::MmapMut::map_anon(bytes + HUGE_PAGE).unwrap_or_else(|_| {
            let layout = std::alloc::Layout::array::<u8>(bytes);
            std::alloc::handle_alloc_error(layout.unwrap_or(std::alloc::Layout::new::<u8>()))
        });
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        // Only a hint: small pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, bytes);
        Self { map, bytes: start..start + bytes }
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        &self.map[self.bytes.clone()]
    }

    #[inline(always)]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.bytes.clone()]
    }
}

/// In unit tests each buffer is an allocation of its own, whose ends a sanitizer guards, and starts
/// as NaNs, so that reading what was never written shows in the result.
#[cfg(test)]
struct Pages(Vec<super::planes::Row<u8>>);

#[cfg(test)]
impl Pages {
    fn new(bytes: usize) -> Self {
        Self(vec![super::planes::Row::padded(&[0xff; 64]); bytes.div_ceil(64)])
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Holds the memory of dropped buffers.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Pages>>>);

impl Pool {
    /// A buffer with arbitrary contents.
    pub fn take<T: Pod>(&self, len: usize) -> Buffer<T> {
        self.take_bytes(len, len * size_of::<T>())
    }

    fn take_bytes<T: Pod>(&self, len: usize, bytes: usize) -> Buffer<T> {
        let mut free = self.free();
        // The closest fit and, among those, the latest to be dropped, which may still be in cache.
        let fits =
            (0..free.len()).rev().filter(|&i| (bytes..=4 * bytes).contains(&free[i].bytes().len()));
        let pages = match fits.min_by_key(|&i| free[i].bytes().len()) {
            Some(index) => free.remove(index),
            None => Pages::new(bytes),
        };
        Buffer { pages: Some(pages), len, pool: self.clone(), element: PhantomData }
    }

    /// Returns the unused memory to the system.
    pub fn clear(&self) {
        self.free().clear();
    }

    fn free(&self) -> MutexGuard<'_, Vec<Pages>> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

/// A buffer with arbitrary contents, from memory that stays with this thread and so in its cache.
pub fn scratch<T: Pod>(len: usize) -> Buffer<T> {
    thread_local!(static POOL: Pool = Pool::default());
    let bytes = (len * size_of::<T>()).next_power_of_two().max(HUGE_PAGE);
    POOL.with(|pool| if cfg!(test) { pool.take(len) } else { pool.take_bytes(len, bytes) })
}

pub struct Buffer<T> {
    /// `None` only while dropping.
    pages: Option<Pages>,
    len: usize,
    pool: Pool,
    element: PhantomData<T>,
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        let Some(pages) = &self.pages else {
            return &[];
        };
        bytemuck::cast_slice(&pages.bytes()[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let Some(pages) = &mut self.pages else {
            return &mut [];
        };
        bytemuck::cast_slice_mut(&mut pages.bytes_mut()[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        self.pool.free().extend(self.pages.take().filter(|_| !cfg!(test)));
    }
}
