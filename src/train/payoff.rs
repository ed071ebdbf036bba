//! Whether more training is likely to pay, judged by what the last stage gained.

use anyhow::Result;

use super::trial::SOLVED;
use super::{Epoch, Learner, Stage, State, Validation};
use crate::task::Metric;

/// `latest` are the outputs behind the last row of the history, if this process made them.
pub(super) fn reason_to_skip(
    learner: &Learner,
    stage: &Stage,
    state: &State,
    latest: Option<&Validation>,
) -> Result<Option<String>> {
    if stage.if_needed && state.probe_suffices {
        return Ok(Some(
            "the last blocks already suit these labels; --epochs N runs it all the same".into(),
        ));
    }
    Ok(match (stage.after_gain, state.trial_gain, latest) {
        (Some(wanted), Some(gain), _) => (gain < wanted.0)
            .then(|| format!("it waits for a trial that gains {:.0}%", 100.0 * wanted.0)),
        (Some(wanted), None, Some(latest)) => {
            let constant = learner.prior().repeat(latest.images.len());
            let untrained =
                learner.task.score(&constant, &latest.samples())?.metrics.get("valid_loss");
            let span = [learner.task.least_loss(), untrained.unwrap_or(f64::INFINITY)];
            judge_last_stage(&state.history, span, wanted.0)
        }
        (None, ..) | (_, None, None) => None,
    })
}

/// Only the loss above `least` counts, which is more than 0 with label smoothing.
fn judge_last_stage(
    history: &[Epoch],
    [least, untrained]: [f64; 2],
    wanted: f64,
) -> Option<String> {
    let last = history.last()?;
    let before = history.iter().rfind(|row| row.stage < last.stage);
    let before = before.map_or(untrained, Epoch::valid_loss);
    let after = last.valid_loss();
    if after - least <= SOLVED * (untrained - least) {
        return Some("there is hardly anything left to learn".into());
    }
    (before - after < wanted * (before - least)).then(|| {
        let loss = Metric::named("valid_loss");
        let [before, after] = [before, after].map(|value| loss.exact_text(value));
        format!("the last one gained little, with a {loss} from {before} to {after}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows of a stage and a loss, where a constant answer has a loss of 2.
    fn skips(least: f64, rows: &[(usize, f64)]) -> bool {
        let row = |&(stage, loss): &(usize, f64)| {
            let row = serde_json::json!({
                "stage": stage, "phase": "", "epoch": 0, "train_loss": 0, "valid_loss": loss,
                "seconds": 0, "curve": [],
            });
            serde_json::from_value(row).unwrap()
        };
        judge_last_stage(&rows.iter().map(row).collect::<Vec<_>>(), [least, 2.0], 0.1).is_some()
    }

    #[test]
    fn a_stage_is_judged_from_its_start_to_its_end() {
        assert!(!skips(0.0, &[(0, 1.0), (1, 0.5), (1, 0.85)]));
        assert!(skips(0.0, &[(0, 1.0), (1, 3.0), (1, 0.95)]));
        assert!(!skips(0.0, &[(0, 1.7)]));
        assert!(skips(0.0, &[(0, 1.9)]));
    }

    #[test]
    fn a_solved_task_gets_no_more_training() {
        assert!(skips(0.0, &[(0, 1.0), (1, 0.015)]));
        assert!(!skips(0.0, &[(0, 1.0), (1, 0.03)]));
    }

    #[test]
    fn loss_that_smoothing_leaves_is_not_counted() {
        assert!(!skips(0.5, &[(0, 1.0), (1, 0.93)]));
        assert!(skips(0.5, &[(0, 1.0), (1, 0.51)]));
    }
}
