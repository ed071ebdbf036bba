//! Fetching memory while multiplying.
//!
//! A layer alternates between multiplying, which leaves memory idle, and elementwise work, which
//! would wait for it. So the innermost loop of the multiplication also asks for the cache lines
//! that the coming elementwise work will touch.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;

pub const LINE: usize = 64;

/// A range of addresses. It is only ever hinted at, never read.
pub type Span = Range<usize>;

pub fn span<T>(memory: *const [T]) -> Span {
    memory.addr()..memory.addr() + memory.len() * size_of::<T>()
}

/// Memory that will be needed, most urgent first.
#[derive(Default)]
pub struct Ahead {
    spans: VecDeque<Span>,
    /// How many spans at the front are for the next piece of work.
    urgent: usize,
}

impl Ahead {
    /// Queues memory to fetch whenever nothing is urgent.
    pub fn later(&mut self, spans: Vec<Span>) {
        self.spans.extend(spans);
    }

    /// Queues memory for the next piece of work, in place of that for the piece that now begins.
    pub fn next(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.spans.drain(..self.urgent);
        self.urgent = 0;
        for span in spans {
            self.spans.insert(self.urgent, span);
            self.urgent += 1;
        }
    }

    /// Takes `bytes` off the front of the queue, and returns their address.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let span = self.spans.front_mut()?;
        let start = span.start;
        span.start += bytes;
        if span.start >= span.end {
            self.spans.pop_front();
            self.urgent = self.urgent.saturating_sub(1);
        }
        Some(start)
    }
}

/// Asks for the line at `address` to be brought into the second-level cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn fetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
    }
}
