//! The one-cycle schedule: the rate warms up and anneals while Adam's momentum does the opposite.

use std::f64::consts::PI;

use super::Stage;
use crate::optim::Hyperparameters;

/// The last rate is the peak divided by this.
const FINAL_DIV: f64 = 1e5;
const HIGH_MOMENTUM: f64 = 0.95;
const LOW_MOMENTUM: f64 = 0.85;

/// The settings for `step` of a stage of `steps`, counted from 0.
pub fn one_cycle(stage: &Stage, step: usize, steps: usize) -> Hyperparameters {
    let position = step as f64 / steps as f64;
    let warm_up = stage.pct_start.0;
    let (scale, beta1) = if position < warm_up {
        let part = position / warm_up;
        (cosine(1.0 / stage.div.0, 1.0, part), cosine(HIGH_MOMENTUM, LOW_MOMENTUM, part))
    } else {
        let part = (position - warm_up) / (1.0 - warm_up);
        (cosine(1.0, 1.0 / FINAL_DIV, part), cosine(LOW_MOMENTUM, HIGH_MOMENTUM, part))
    };
    Hyperparameters { rates: stage.rates().map(|peak| (peak * scale) as f32), beta1: beta1 as f32 }
}

fn cosine(from: f64, to: f64, part: f64) -> f64 {
    from + (to - from) * (1.0 - (PI * part).cos()) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::TrainConfig;

    fn book_stages() -> Vec<Stage> {
        let config: TrainConfig =
            toml::from_str("freeze_epochs = 4\nepochs = 3\nlr = 3e-3").unwrap();
        config.stages(None)
    }

    fn assert_close(actual: f32, expected: f32) {
        let error = (actual / expected - 1.0).abs();
        assert!(error < 1e-4, "{actual} is not {expected}");
    }

    #[test]
    fn the_heads_rates_are_fastais() {
        let stages = book_stages();
        for (stage, steps, step, expected) in [
            (0, 156, 0, 1.2e-4),
            (0, 156, 78, 1.582847e-3),
            (0, 156, 155, 2.14304e-3),
            (1, 117, 0, 3e-4),
            (1, 117, 58, 1.22878e-3),
            (1, 117, 116, 5.667e-7),
        ] {
            assert_close(one_cycle(&stages[stage], step, steps).rates[2], expected);
        }
    }

    #[test]
    fn momentum_is_lowest_where_each_group_peaks() {
        let stages = book_stages();
        assert_close(one_cycle(&stages[1], 0, 100).beta1, 0.95);
        assert_close(one_cycle(&stages[1], 65, 100).beta1, 0.9);
        for (stage, step, peaks) in [(0, 99, [3e-4, 3e-4, 3e-3]), (1, 30, [1.5e-5, 1.5e-4, 1.5e-3])]
        {
            let top = one_cycle(&stages[stage], step, 100);
            assert_close(top.beta1, 0.85);
            for (rate, peak) in top.rates.into_iter().zip(peaks) {
                assert_close(rate, peak);
            }
        }
    }
}
