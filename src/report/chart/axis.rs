//! The span of one axis, and round numbers along it.

/// The share of the data's span that is left free at each end.
const MARGIN: f64 = 0.03;

/// The ends are logarithms if the axis is logarithmic.
pub struct Axis {
    low: f64,
    high: f64,
    log: bool,
    /// Whether ticks keep to whole numbers, as for epochs and exponents.
    whole: bool,
}

pub struct Tick {
    /// From 0 to 1.
    pub position: f64,
    pub label: String,
}

impl Axis {
    pub fn around(values: impl Iterator<Item = f64> + Clone, log: bool) -> Self {
        let whole = log || values.clone().all(|value| value.fract() == 0.0);
        let (low, high) = values
            .filter_map(|value| scaled(value, log))
            .fold(None, |ends, x| {
                ends.map_or(Some((x, x)), |(low, high)| Some((x.min(low), x.max(high))))
            })
            .unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let margin = match high - low {
            span if span > 1e-6 * size && span > 1e-30 => MARGIN * span,
            _ => (0.1 * size).max(0.5),
        };
        Self { low: low - margin, high: high + margin, log, whole }
    }

    /// With no margin, so that a share of the span is the same share of the plot.
    pub fn spanning(low: f64, high: f64) -> Self {
        Self { low, high, log: false, whole: false }
    }

    /// From 0 to 1.
    pub fn place(&self, value: f64) -> Option<f64> {
        scaled(value, self.log).map(|x| self.position(x))
    }

    /// No more than `most` + 1, at multiples of 1, 2 or 5 times a power of ten.
    pub fn ticks(&self, most: usize) -> Vec<Tick> {
        let least = (self.high - self.low) / most.max(2) as f64;
        let power = 10_f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= least).unwrap_or(10.0) * power;
        let step = if self.whole { step.max(1.0) } else { step };
        ((self.low / step).ceil() as i64..=(self.high / step).floor() as i64)
            .map(|multiple| multiple as f64 * step)
            .map(|x| Tick { position: self.position(x), label: self.label(x, step) })
            .collect()
    }

    fn position(&self, x: f64) -> f64 {
        (x - self.low) / (self.high - self.low)
    }

    fn label(&self, x: f64, step: f64) -> String {
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        if self.log {
            format!("1e{x}")
        } else if decimals > 7 || step > 1e6 {
            format!("{x:.2e}")
        } else {
            format!("{x:.decimals$}")
        }
    }
}

/// Bounded by `f32::MAX`, which no loss exceeds, so that a span cannot overflow.
fn scaled(value: f64, log: bool) -> Option<f64> {
    Some(if log { value.log10() } else { value }).filter(|x| x.abs() <= f32::MAX.into())
}
