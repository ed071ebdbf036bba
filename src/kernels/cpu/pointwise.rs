//! A 1x1 convolution in bytes, for inference. It is a transformer's linear layer with a pixel for
//! each token.
#![allow(unsafe_code)]

use bytemuck::cast_slice;

use super::ahead::Ahead;
use super::isa::Isa;
use super::memory::scratch;
use super::planes::{PLANE, Row};
use super::share::{Lines, sweep};
use super::sink::{Sink, Totals};
use super::source::Source;
use super::transformer::{AT_ONCE, Left, Packed, View};
use super::window::Window;
use crate::kernels::Conv;

/// Whether `Q` is bytes, and they are faster than the usual format. Rounding a pixel to bytes must
/// serve many outputs, and scaling a result must close a long sum.
pub fn pays<Q: Isa>(conv: Conv) -> bool {
    let is_wide = |channels: usize| channels >= 2 * PLANE && channels.is_multiple_of(PLANE);
    Q::IS_BYTES && conv.kernel == 1 && is_wide(conv.inputs) && is_wide(conv.outputs)
}

pub fn convolve<I: Isa, Q: Isa<Simd = I::Simd>>(
    isa: I,
    quantiser: Q,
    conv: Conv,
    source: Source<I::Element>,
    weights: &Packed<Q>,
    sink: &Sink<I::Element>,
) -> Totals {
    let window = Window::new(&source, 1, conv.stride, 0);
    let lines = Lines { total: window.lines(), per_band: (AT_ONCE / window.grid.width).max(1) };
    let planes = window.input.planes();
    sweep(lines, sink.shape.planes(), |task, sums| {
        let mut results = scratch::<Row<f32>>(AT_ONCE);
        for (lines, next) in task.bands() {
            let band = window.stage(isa, &source, lines.clone());
            let pixels: Vec<_> = window.pixels(&lines, sink.shape, 1).collect();
            let rows: &[Row<I::Element>] = cast_slice(&band.data);
            // The spare row that ends each plane of a band becomes one more vector, which is not read.
            let left = Left::new(quantiser, isa, View { rows, count: rows.len() / planes, planes });
            let mut ahead = Ahead::default();
            ahead.later(window.spans(&source, &next));
            for plane in task.planes.clone() {
                let operands = sink.spans(plane, window.pixels(&lines, sink.shape, 1));
                ahead.next(operands.into_iter().chain(weights.span(plane + 1)));
                for (first, pixels) in (0..).step_by(AT_ONCE).zip(pixels.chunks(AT_ONCE)) {
                    let results = &mut results[..pixels.len()];
                    weights.write::<_, false>(
                        isa.float(),
                        &left,
                        first,
                        plane,
                        results,
                        &mut ahead,
                    );
                    // SAFETY: no other task has these lines of this plane.
                    unsafe { sink.write(isa, plane, pixels, results, &mut sums[plane]) };
                }
            }
        }
    })
}
