//! A run's tables of images, for a spreadsheet.

use std::path::Path;

use anyhow::Result;

use crate::data::Annotation;
use crate::run::sheet;
use crate::task::Task;
use crate::train::{Doubted, Validation};

/// Writes a row for each validation image, worst first. `losses` are those of its scores.
pub(super) fn save_scored(
    path: &Path,
    validation: &Validation,
    task: &dyn Task,
    losses: &[Option<f32>],
) -> Result<()> {
    let answers = task.csv_header();
    let targets = validation.images.first().map_or(0, |it| target_cells(&it.annotation).len());
    let mut header = vec!["image".to_owned(), "loss".to_owned()];
    match targets {
        1 => header.push("target".into()),
        _ => header.extend(answers.iter().take(targets).map(|name| format!("target_{name}"))),
    }
    header.extend(answers);

    let outputs = validation.outputs.chunks(task.outputs());
    let mut rows: Vec<_> = losses.iter().zip(validation.images.iter().zip(outputs)).collect();
    rows.sort_by(|(a, _), (b, _)| b.unwrap_or(-1.0).total_cmp(&a.unwrap_or(-1.0)));
    let rows = rows.into_iter().map(|(loss, (image, outputs))| {
        let loss = loss.map_or(String::new(), |loss| loss.to_string());
        let answer = task.predict(outputs, &image.view).cells();
        [vec![image.name.clone(), loss], target_cells(&image.annotation), answer].concat()
    });
    sheet::save(path, [header].into_iter().chain(rows))
}

/// Writes a row for each doubted label, if any were looked for. `labels` are the model's.
pub(super) fn save_doubted(path: &Path, validation: &Validation, labels: &[String]) -> Result<()> {
    let Some(doubted) = &validation.doubted else { return Ok(()) };
    let header = ["image", "labelled", "doubt", "about", "probability"].map(String::from);
    let rows = doubted.iter().map(|Doubted { image, label, is_given, probability }| {
        let doubt = if *is_given { "may not show" } else { "may show" };
        vec![
            image.name.clone(),
            image.annotation.spelt_labels().join(";"),
            doubt.into(),
            labels[*label].clone(),
            format!("{probability:.4}"),
        ]
    });
    sheet::save(path, [header.to_vec()].into_iter().chain(rows))
}

/// Gives one cell for all labels, or one for each coordinate or value. A masked point's cells are
/// blank.
fn target_cells(annotation: &Annotation) -> Vec<String> {
    match annotation {
        Annotation::Labels(_) | Annotation::PartlyKnown { .. } => {
            vec![annotation.spelt_labels().join(";")]
        }
        Annotation::Points(points) => {
            let cells = |point: &Option<[f32; 2]>| point.map(|it| it.map(|x| format!("{x:.2}")));
            points.iter().flat_map(|point| cells(point).unwrap_or_default()).collect()
        }
        Annotation::Values(values) => values.iter().map(f64::to_string).collect(),
    }
}
