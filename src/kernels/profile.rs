//! Where a back end's time goes, for `bench --profile`.

use std::fmt;
use std::time::Instant;

use serde::Serialize;

use super::{Conv, ConvBn, Embedding, Layer, Phase};
use crate::size::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pass {
    Forward,
    DataGradient,
    WeightGradient,
    /// A transformer's layer takes both gradients together.
    Backward,
    /// Normalising, in either direction, where that is a pass of its own.
    Normalise,
    /// Adding a block's skip.
    Add,
    /// The stem's pool, in either direction.
    Pool,
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// One pass of one layer, once.
#[derive(Serialize)]
pub struct Timing {
    pub layer: String,
    /// What the layer does, in words.
    pub operation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conv: Option<Conv>,
    pub pass: Pass,
    /// The pass's floating-point operations, with a convolution counted as a direct one.
    pub flops: f64,
    pub seconds: f64,
}

/// Records nothing until it is started.
#[derive(Default)]
pub struct Profile(Option<Vec<Timing>>);

impl Profile {
    pub fn start(&mut self) {
        self.0 = Some(Vec::new());
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn stop(&mut self) -> Vec<Timing> {
        self.0.take().unwrap_or_default()
    }

    /// Runs a pass that convolves into `pixels` output pixels.
    pub(super) fn time<R>(
        &mut self,
        conv_bn: &ConvBn,
        pass: Pass,
        pixels: usize,
        work: impl FnOnce() -> R,
    ) -> R {
        let started = Instant::now();
        let result = work();
        self.record(conv_bn, pass, pixels, started.elapsed().as_secs_f64());
        result
    }

    /// Records a pass of a transformer's layer over so many images of some size. It is the forward
    /// pass if `phase` is inference, and otherwise the backward pass.
    pub(super) fn record_layer(
        &mut self,
        layer: &Layer,
        phase: Phase,
        count: usize,
        size: Size,
        started: Instant,
    ) {
        if let Some(timings) = &mut self.0 {
            let size = if matches!(layer, Layer::Embed(_)) { size } else { Embedding::grid(size) };
            let flops = |phase| count as f64 * layer.flops(size, phase);
            let (pass, flops) = match phase {
                Phase::Infer => (Pass::Forward, flops(phase)),
                _ => (Pass::Backward, flops(phase) - flops(Phase::Infer)),
            };
            let seconds = started.elapsed().as_secs_f64();
            let operation = layer.to_string();
            timings.push(Timing {
                layer: layer.name().to_owned(),
                operation,
                conv: None,
                pass,
                flops,
                seconds,
            });
        }
    }

    pub(super) fn record(&mut self, conv_bn: &ConvBn, pass: Pass, pixels: usize, seconds: f64) {
        if let Some(timings) = &mut self.0 {
            timings.push(Timing {
                layer: conv_bn.weight.owner().to_owned(),
                operation: conv_bn.conv.to_string(),
                conv: Some(conv_bn.conv),
                pass,
                flops: conv_bn.conv.flops(pixels),
                seconds,
            });
        }
    }
}
