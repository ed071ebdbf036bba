//! How the cells of a row become its annotation.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use crate::data::table::number::Numbers;
use crate::data::table::roles::{self, Candidates};
use crate::data::table::{Row, Table, flag, labels, quoted};
use crate::data::{Annotation, DataConfig, TaskKind};

pub struct Targets {
    pub columns: Vec<usize>,
    /// As the config spells them if it names them, so that a header's case renames no label.
    pub names: Vec<String>,
    form: Form,
    single_label: bool,
}

enum Form {
    /// One column of labels.
    Labels {
        delimiter: Option<String>,
    },
    /// A 0/1 column per label.
    Flags,
    Points(Numbers),
    Values(Numbers),
}

impl Targets {
    /// The columns that the config names, or else the only ones that fit its task.
    pub fn choose(table: &Table, config: &DataConfig, image: usize) -> Result<Self> {
        let settings = &config.table;
        let of_labels = matches!(config.task, TaskKind::SingleLabel | TaskKind::MultiLabel);
        let single_label = config.task == TaskKind::SingleLabel;
        ensure!(
            settings.labels.is_none() || (of_labels && settings.columns.is_empty()),
            "data.table.labels names one column of labels; points, values and 0/1 labels take data.table.columns alone"
        );
        let mut names: Vec<_> = settings.labels.iter().chain(&settings.columns).cloned().collect();
        let mut columns =
            names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let mut in_one_cell = settings.labels.is_some();
        if columns.is_empty() {
            (columns, in_one_cell) = recognise(table, config, image)?;
            names = columns.iter().map(|&column| table.names[column].clone()).collect();
        }
        let mut seen = HashSet::new();
        if let Some(&twice) = columns.iter().find(|&&column| !seen.insert(&table.names[column])) {
            bail!("{}: {} is among the target columns twice", table.origin, table.list([twice]));
        }

        let numbers = || Numbers::new(table, &columns, settings.decimal);
        let form = match config.task {
            TaskKind::Points => {
                ensure!(
                    columns.len() % 2 == 0,
                    "data.table.columns must name an x and a y for each point, but names {} columns",
                    columns.len()
                );
                Form::Points(numbers().of_pixels(table, &columns))
            }
            TaskKind::Values => Form::Values(numbers()),
            _ if !in_one_cell => Form::Flags,
            _ if single_label || settings.delimiter.is_some() => {
                Form::Labels { delimiter: settings.delimiter.clone() }
            }
            _ => Form::Labels { delimiter: Some(labels::delimiter(table, columns[0])?.into()) },
        };
        Ok(Self { columns, names, form, single_label })
    }

    pub fn read(&self, table: &Table, row: &Row) -> Result<Annotation> {
        let in_column = |column: usize| format!("column `{}`", table.names[column]);
        let numbers = |numbers: Numbers| -> Result<Vec<_>> {
            let read =
                |&column: &usize| numbers.read(row.cell(column)).with_context(|| in_column(column));
            self.columns.iter().map(read).collect()
        };
        match &self.form {
            Form::Labels { delimiter } => {
                self.labels(labels::read(row.cell(self.columns[0]), delimiter.as_deref())?)
            }
            Form::Flags => {
                let mut labels = Vec::new();
                for (&column, name) in self.columns.iter().zip(&self.names) {
                    let cell = row.cell(column);
                    let set = !cell.is_empty()
                        && flag(cell).with_context(|| {
                            format!("{}: `{cell}` is neither 0 nor 1", in_column(column))
                        })?;
                    labels.extend(set.then(|| name.clone()));
                }
                labels.sort_unstable();
                self.labels(labels)
            }
            Form::Points(format) => {
                let point = |xy: &[Option<f64>; 2]| Some([xy[0]? as f32, xy[1]? as f32]);
                Ok(Annotation::Points(numbers(*format)?.as_chunks().0.iter().map(point).collect()))
            }
            Form::Values(format) => {
                let values =
                    numbers(*format)?.into_iter().zip(&self.columns).map(|(value, &column)| {
                        value.with_context(|| {
                            format!(
                                "{} has no value; fill it in or remove the row",
                                in_column(column)
                            )
                        })
                    });
                Ok(Annotation::Values(values.collect::<Result<_>>()?))
            }
        }
    }

    fn labels(&self, labels: Vec<String>) -> Result<Annotation> {
        if self.single_label && labels.len() != 1 {
            let found = if labels.is_empty() { "no label".into() } else { quoted(&labels) };
            bail!(
                "the image has {found}, and a single-label task needs exactly one; mend the row, or set data.task = \"multi-label\""
            );
        }
        Ok(Annotation::Labels(labels))
    }
}

/// The target columns for the config's task, and whether they are one column of labels.
fn recognise(table: &Table, config: &DataConfig, image: usize) -> Result<(Vec<usize>, bool)> {
    let split = config.split.column.iter().chain(&config.split.group);
    let taken: Vec<_> = split.filter_map(|name| table.column(name).ok()).chain([image]).collect();
    let found = Candidates::of(table, &taken);
    let mut all = found.all();
    let (columns, in_one_cell) = match config.task {
        TaskKind::Points => (roles::points(table)?, false),
        TaskKind::Values => {
            // A column of `12 kg` is refused cell by cell, rather than passed over.
            all.retain(|&column| roles::is_amounts(table, column));
            (all, false)
        }
        _ if found.labels.len() == 1 => (found.labels, true),
        TaskKind::SingleLabel if all.len() == 1 => (all, true),
        _ if all == found.flags => (all, false),
        _ if all.len() == 1 => (all, true),
        _ if found.texts.len() == 1 && found.flags.is_empty() && found.labels.is_empty() => {
            (found.texts, true)
        }
        _ => (Vec::new(), false),
    };
    ensure!(
        !columns.is_empty(),
        "{}: cannot tell which of {} to read for a {} task; set data.table.columns, or data.table.labels for one column of labels",
        table.origin,
        table.list(0..table.names.len()),
        config.task
    );
    Ok((columns, in_one_cell))
}
