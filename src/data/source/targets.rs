//! How the cells of a row become its annotation.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use crate::data::table::flags::Flags;
use crate::data::table::label_studio::ANNOTATION_ID;
use crate::data::table::number::{self, Numbers};
use crate::data::table::roles::{self, Candidates};
use crate::data::table::{Row, Table, flag, labels, points, quoted, readings};
use crate::data::{Annotation, DataConfig, TaskKind};

/// Stands for a column that a later table lacks. Every cell of it is blank.
const ABSENT: usize = usize::MAX;

#[derive(Clone)]
pub struct Targets {
    pub columns: Vec<usize>,
    /// The config's spelling is used if it names them, so that a header's case renames no label.
    pub names: Vec<String>,
    /// The columns that say whether a label is present or a point is visible.
    pub qualifiers: Vec<usize>,
    form: Form,
    single_label: bool,
    /// A column that is blank where nobody has annotated the image.
    annotated: Option<usize>,
}

#[derive(Clone)]
enum Form {
    /// One column of labels.
    Labels {
        delimiter: Option<String>,
        presence: Flags,
    },
    /// A 0/1 column per label.
    Flags(Flags),
    Points(Numbers),
    Values(Numbers),
}

impl Targets {
    /// The columns that the config names, or else the only ones that fit its task.
    pub fn choose(table: &Table, config: &DataConfig, image: usize) -> Result<Self> {
        let settings = &config.table;
        let of_labels = matches!(config.task, TaskKind::SingleLabel | TaskKind::MultiLabel);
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
        ensure!(
            config.task != TaskKind::Points || columns.len() % 2 == 0,
            "data.table.columns must name an x and a y for each point, but names {} columns",
            columns.len()
        );
        let delimiter = match &settings.delimiter {
            None if in_one_cell && config.task == TaskKind::MultiLabel => {
                Some(labels::delimiter(table, image, columns[0])?.into())
            }
            stated => stated.clone(),
        };
        Ok(Self::new(table, config, image, columns, names, in_one_cell.then_some(delimiter)))
    }

    /// The same targets in the table of another side, whose columns may be in another order. It
    /// may lack some labels or points, as an export does that leaves out what no image has.
    pub fn for_other_side(&self, table: &Table, config: &DataConfig, image: usize) -> Result<Self> {
        let found = self.names.iter().map(|name| table.column(name));
        let columns: Vec<_> = match self.form {
            Form::Flags(_) | Form::Points(_) if found.clone().any(|it| it.is_ok()) => {
                found.map(|column| column.unwrap_or(ABSENT)).collect()
            }
            _ => found.collect::<Result<_>>()?,
        };
        ensure!(
            columns.iter().any(|&column| table.filled(column).next().is_some()),
            "{}: {} is blank throughout",
            table.origin,
            quoted(&self.names)
        );
        let delimiter = match &self.form {
            Form::Labels { delimiter, .. } => Some(delimiter.clone()),
            _ => None,
        };
        let mut other = Self::new(table, config, image, columns, self.names.clone(), delimiter);
        if let (Form::Flags(own), Form::Flags(first)) = (&mut other.form, &self.form) {
            *own = own.following(*first);
        }
        Ok(other)
    }

    /// `delimiter` is `Some` only for one column of labels, and `Some(None)` if that has none.
    fn new(
        table: &Table,
        config: &DataConfig,
        image: usize,
        columns: Vec<usize>,
        names: Vec<String>,
        delimiter: Option<Option<String>>,
    ) -> Self {
        let numbers = || Numbers::new(table, &columns, config.table.decimal);
        let mut qualifiers = Vec::new();
        let form = match (config.task, delimiter) {
            (TaskKind::Points, _) => {
                let visibility = |&x: &usize| points::visibility(table, x).unwrap_or(ABSENT);
                qualifiers.extend(columns.iter().step_by(2).map(visibility));
                Form::Points(numbers().of_pixels(table, &columns))
            }
            (TaskKind::Values, _) => Form::Values(numbers()),
            (_, None) => Form::Flags(Flags::new(table, &columns)),
            (_, Some(delimiter)) => {
                qualifiers.extend(roles::presence(table, image).filter(|&it| it != columns[0]));
                Form::Labels { delimiter, presence: Flags::new(table, &qualifiers) }
            }
        };
        if config.is_of_first_release() {
            qualifiers.clear();
        }
        let single_label = config.task == TaskKind::SingleLabel;
        let annotated = table.column(ANNOTATION_ID).ok();
        Self { columns, names, qualifiers, form, single_label, annotated }
    }

    /// Whether rows are expected to repeat an image without adding a label.
    pub fn has_row_per_label(&self) -> bool {
        matches!(self.form, Form::Labels { .. }) && !self.qualifiers.is_empty()
    }

    /// `None` for a row that leaves its image unlabelled.
    pub fn read(&self, row: &Row) -> Result<Option<Annotation>> {
        if self.annotated.is_some_and(|column| row.cell(column).is_empty()) {
            return Ok(None);
        }
        let cells = || self.columns.iter().map(|&column| row.cell(column)).zip(&self.names);
        let numbers = |numbers: Numbers| -> Result<Vec<_>> {
            let read =
                |(cell, name)| numbers.read(cell).with_context(|| format!("column `{name}`"));
            cells().map(read).collect()
        };
        let annotation = match &self.form {
            Form::Labels { delimiter, presence } => {
                let labels = labels::read(row.cell(self.columns[0]), delimiter.as_deref())?;
                match self.qualifiers.first().map(|&it| presence.read(row.cell(it))).transpose()? {
                    None | Some(Some(true)) => Annotation::Labels(labels),
                    Some(Some(false)) => Annotation::Labels(Vec::new()),
                    Some(None) => Annotation::of_labels([], labels),
                }
            }
            Form::Flags(flags) if flags.is_unlabelled(row, &self.columns) => return Ok(None),
            Form::Flags(flags) => {
                let mut labels = Vec::new();
                let mut unknown = Vec::new();
                for (cell, name) in cells() {
                    match flags.read(cell).with_context(|| format!("column `{name}`"))? {
                        Some(true) => labels.push(name.clone()),
                        Some(false) => {}
                        None => unknown.push(name.clone()),
                    }
                }
                Annotation::of_labels(labels, unknown)
            }
            Form::Points(format) => {
                let point = |(point, &[x, y]): (usize, &[Option<f64>; 2])| {
                    let is_seen =
                        is_visible(self.qualifiers.get(point).map_or("", |&it| row.cell(it)))?;
                    Ok(x.zip(y).filter(|_| is_seen).map(|(x, y)| [x as f32, y as f32]))
                };
                let numbers = numbers(*format)?;
                Annotation::Points(
                    numbers.as_chunks().0.iter().enumerate().map(point).collect::<Result<_>>()?,
                )
            }
            Form::Values(format) => {
                let values = numbers(*format)?.into_iter().zip(&self.names).map(|(value, name)| {
                    value.with_context(|| {
                        format!("column `{name}` has no value; fill it in or remove the row")
                    })
                });
                Annotation::Values(values.collect::<Result<_>>()?)
            }
        };
        match annotation.labels() {
            _ if !self.single_label => Ok(Some(annotation)),
            [] => Ok(None),
            labels => require_one(labels).map(|()| Some(Annotation::Labels(labels.to_vec()))),
        }
    }
}

fn is_visible(cell: &str) -> Result<bool> {
    let answer = flag(cell).or_else(|| Some(number::any_reading(cell)? > 0.0));
    (answer.or(number::is_blank(cell).then_some(true)))
        .with_context(|| format!("the visibility `{cell}` is neither a number nor true or false"))
}

pub fn require_one(labels: &[String]) -> Result<()> {
    ensure!(
        labels.len() == 1,
        "the image has {}, and a single-label task needs exactly one; mend that, or set data.task = \"multi-label\"",
        quoted(labels)
    );
    Ok(())
}

/// The target columns for the config's task, and whether they are one column of labels.
fn recognise(table: &Table, config: &DataConfig, image: usize) -> Result<(Vec<usize>, bool)> {
    let found = Candidates::of(table, image, &config.split);
    let mut all = found.all();
    let (columns, in_one_cell) = match config.task {
        TaskKind::Points => (points::columns(table)?, false),
        TaskKind::Values => {
            // A column of `12 kg` is refused cell by cell, rather than passed over.
            all.retain(|&column| roles::is_amounts(table, column));
            if !config.is_of_first_release() {
                readings::require_amounts(table, &all)?;
            }
            (all, false)
        }
        _ if found.labels.len() == 1 => (found.labels.clone(), true),
        TaskKind::SingleLabel if all.len() == 1 => (all, true),
        _ if all == found.flags => (all, false),
        _ if all.len() == 1 => (all, true),
        _ if found.texts.len() == 1 && found.flags.is_empty() && found.labels.is_empty() => {
            (found.texts.clone(), true)
        }
        _ => (Vec::new(), false),
    };
    if columns.is_empty() {
        bail!(readings::any_of(table, &found, Some(config.task))?);
    }
    Ok((columns, in_one_cell))
}
