//! Buffers that are reused from step to step. Fresh memory costs a page fault for each page, which
//! would take a quarter of a step.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::Pod;

/// A cache line, which is also the most that any buffer's values need.
const ALIGNMENT: usize = 64;

/// Memory that buffers are cut from.
#[cfg(not(test))]
struct Chunk(memmap2::MmapRaw);

#[cfg(not(test))]
impl Chunk {
    /// Maps at least `bytes`, and returns their addresses. Chunks grow with the number of `earlier`
    /// ones, which is cheap because only the pages that are touched take memory.
    fn new(bytes: usize, earlier: usize) -> (Self, Range<usize>) {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes = bytes.max((16 * HUGE_PAGE) << earlier.min(4));
        let map = memmap2::MmapMut::map_anon(bytes + 2 * HUGE_PAGE).unwrap_or_else(|_| {
            let layout = std::alloc::Layout::array::<u8>(bytes);
            std::alloc::handle_alloc_error(layout.unwrap_or(std::alloc::Layout::new::<u8>()))
        });
        // A refusal does no harm, since small pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let chunk = Self(map.into());
        let start = chunk.0.as_mut_ptr().expose_provenance().next_multiple_of(HUGE_PAGE);
        (chunk, start..start + bytes)
    }
}

/// In unit tests each buffer is an allocation of its own, whose ends a sanitizer guards, and starts
/// as NaNs, so that reading what was never written shows in the result.
#[cfg(test)]
struct Chunk(Vec<Line>);

#[cfg(test)]
#[derive(Clone)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

#[cfg(test)]
impl Chunk {
    fn new(bytes: usize, _: usize) -> (Self, Range<usize>) {
        let mut chunk = Self(vec![Line([0xff; ALIGNMENT]); bytes / ALIGNMENT]);
        let start = chunk.0.as_mut_ptr().expose_provenance();
        (chunk, start..start + bytes)
    }
}

/// The unused addresses of a chunk, in order, with neighbours joined.
struct Gaps(Vec<Range<usize>>);

impl Gaps {
    fn cut(&mut self, index: usize, bytes: usize) -> Range<usize> {
        let start = self.0[index].start;
        self.0[index].start += bytes;
        self.0.retain(|gap| !gap.is_empty());
        start..start + bytes
    }

    fn join(&mut self, freed: Range<usize>) {
        self.0.insert(self.0.partition_point(|gap| gap.start < freed.start), freed);
        self.0.dedup_by(|next, gap| {
            let touch = gap.end == next.start;
            if touch {
                gap.end = next.end;
            }
            touch
        });
    }
}

struct Region {
    _chunk: Chunk,
    whole: Range<usize>,
    gaps: Gaps,
}

/// Holds the memory of dropped buffers. Joining them lets the large gradients of the early layers
/// lie where the small maps of the late ones did.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Region>>>);

impl Pool {
    /// The buffer holds whatever the memory last held.
    pub fn take<T: Pod>(&self, len: usize) -> Buffer<T> {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        let layout = std::alloc::Layout::array::<T>(len).expect("a size that can be addressed");
        let bytes = layout.size().max(1).next_multiple_of(ALIGNMENT);
        let mut regions = self.regions();
        // Taking the first gap that fits keeps to pages that have been touched already.
        let kept = regions.iter_mut().find_map(|Region { gaps, .. }| {
            Some(gaps.cut(gaps.0.iter().position(|gap| gap.len() >= bytes)?, bytes))
        });
        let place = kept.unwrap_or_else(|| {
            let (_chunk, whole) = Chunk::new(bytes, regions.len());
            let mut gaps = Gaps(vec![whole.clone()]);
            let place = gaps.cut(0, bytes);
            regions.push(Region { _chunk, whole, gaps });
            place
        });
        Buffer { place, len, pool: self.clone(), element: PhantomData }
    }

    fn regions(&self) -> MutexGuard<'_, Vec<Region>> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

/// Takes a buffer from this thread's own pool, whose memory is likely to be in its cache.
pub fn scratch<T: Pod>(len: usize) -> Buffer<T> {
    thread_local!(static POOL: Pool = Pool::default());
    POOL.with(|pool| pool.take(len))
}

/// A buffer has sole use of the addresses `place`, which hold `len` values and live as long as
/// `pool`.
pub struct Buffer<T> {
    place: Range<usize>,
    len: usize,
    pool: Pool,
    element: PhantomData<T>,
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: see `Buffer`. The memory is initialised, and any bits are a `T`.
        unsafe {
            std::slice::from_raw_parts(
                std::ptr::with_exposed_provenance(self.place.start),
                self.len,
            )
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe {
            std::slice::from_raw_parts_mut(
                std::ptr::with_exposed_provenance_mut(self.place.start),
                self.len,
            )
        }
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let mut regions = self.pool.regions();
        match regions.iter().position(|region| region.whole.contains(&self.place.start)) {
            Some(index) if cfg!(test) => drop(regions.remove(index)),
            Some(index) => regions[index].gaps.join(self.place.clone()),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_become_one_gap() {
        let mut gaps = Gaps(std::iter::once(0..100).collect());
        let [a, b, c, d] = [10, 20, 30, 40].map(|bytes| gaps.cut(0, bytes));
        assert!(gaps.0.is_empty() && (&a, &d) == (&(0..10), &(60..100)));
        [c, a].into_iter().for_each(|freed| gaps.join(freed));
        assert_eq!(gaps.0, [0..10, 30..60]);
        gaps.join(b);
        assert_eq!((gaps.cut(0, 50), gaps.0.first()), (0..50, Some(&(50..60))));
    }
}
