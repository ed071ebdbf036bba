//! Tables as people and spreadsheets save them.

pub mod deeplabcut;
pub mod flags;
mod header;
pub mod label_studio;
pub mod labels;
pub mod long;
pub mod number;
mod outputs;
mod parse;
pub mod points;
pub mod readings;
mod records;
pub mod roles;
mod workbook;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;

use super::files::{self, has_extension};
use super::text::Text;
use super::{Origin, Problem, ProblemKind, TableConfig, TaskKind};
pub use flags::flag;
pub use header::{key, words};
pub use outputs::{PREDICTED_BY, is_own_output};

/// A header and at least one row.
pub struct Table {
    /// The header's line.
    pub origin: Origin,
    /// Empty where a column has no name.
    pub names: Vec<String>,
    pub rows: Vec<Row>,
    /// Names the encoding, if that had to be guessed.
    pub warning: Option<Problem>,
    /// `None` for a workbook or JSON, whose numbers no locale has spelt.
    separator: Option<u8>,
}

pub struct Row {
    /// `None` in a list of JSON objects.
    line: Option<usize>,
    cells: StringRecord,
}

impl Row {
    /// Without the spaces around it, and blank where the row stops short.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or("").trim();
        // Quotes survive parsing when a space follows the separator.
        unquote(cell).trim()
    }

    /// The number of cells up to the last that is not blank.
    pub fn width(&self) -> usize {
        (0..self.cells.len())
            .rfind(|&column| !self.cell(column).is_empty())
            .map_or(0, |last| last + 1)
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }
}

impl Table {
    /// With a row for each image where the file has one for each point, unless `task` is another.
    pub fn read(path: &Path, settings: &TableConfig, task: Option<TaskKind>) -> Result<Self> {
        let mut table = if has_extension(path, workbook::EXTENSIONS) {
            workbook::read(path, settings.sheet.as_deref())?
        } else if has_extension(path, &["json", "jsonl", "ndjson"]) {
            records::read(path)?
        } else {
            Self::read_text(path)?
        };
        label_studio::unfold_points(&mut table)?;
        if task.map_or(settings.labels.is_none(), |task| task == TaskKind::Points)
            && let Ok(image) = table.image(settings)
        {
            long::gather_points(&mut table, image)?;
        }
        Ok(table)
    }

    fn read_text(path: &Path) -> Result<Self> {
        ensure!(
            !has_extension(path, &["numbers"]),
            "{} is a document of Numbers; export it as CSV or for Excel",
            path.display()
        );
        let (text, file) = (Text::read(path)?, Origin::file(path));
        let warn = |(line, doubt)| ProblemKind::GuessedEncoding.warning(&file.at(line), doubt);
        Ok(Self { warning: text.doubt().map(warn), ..Self::parse(&text.content, file)? })
    }

    pub fn origin_of(&self, row: &Row) -> Origin {
        Origin { line: row.line, ..self.origin.clone() }
    }

    /// The column of file names.
    pub fn image(&self, settings: &TableConfig) -> Result<usize> {
        settings.image.as_ref().map_or_else(|| roles::image(self), |name| self.column(name))
    }

    /// The column called `name`, or else the one so called but for case, spaces and punctuation.
    pub fn column(&self, name: &str) -> Result<usize> {
        let mut found = self.columns_where(|other| other == name);
        if found.is_empty() {
            let wanted = key(name);
            found = self.columns_where(|other| key(other) == wanted);
        }
        match found[..] {
            [column] => Ok(column),
            [] => bail!(
                "{}: there is no column `{name}`; the columns are {}",
                self.origin,
                self.list(0..self.names.len())
            ),
            _ => bail!(
                "{}: {} columns are called `{name}`; rename all but one",
                self.origin,
                found.len()
            ),
        }
    }

    /// The cells of one column that are not blank.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// Whether more than half of a column's filled cells pass `test`. One typo thus changes no
    /// column's kind, and is reported when its row is read.
    pub fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        const SAMPLE: usize = 2000;
        let cells = self.filled(column).take(SAMPLE);
        cells.map(|cell| if test(cell) { 1 } else { -1 }).sum::<i32>() > 0
    }

    /// The names of `columns`, for a message.
    pub fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        quoted(columns.into_iter().map(|column| &self.names[column]))
    }

    fn columns_where(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.names.len()).filter(|&column| test(&self.names[column])).collect()
    }

    fn called(&self, keys: &[&str]) -> Vec<usize> {
        self.columns_where(|name| keys.contains(&key(name).as_str()))
    }
}

const SEPARATED: &[&str] = &["csv", "tsv", "tab"];

/// Whether `file` is a table of text. What this program wrote does not count, or a model would be
/// scored against its own answers.
pub fn is_separated(file: &Path) -> bool {
    has_extension(file, SEPARATED) && !is_own_output(file)
}

/// Whether `file` is a workbook or holds JSON records.
pub fn is_structured(file: &Path) -> bool {
    let is_list = || files::start_of(file, 64).trim_start().starts_with('[');
    // Excel marks an open workbook with a file of such a name.
    let is_lock = files::file_name(file).starts_with("~$");
    (has_extension(file, workbook::EXTENSIONS) && !is_lock)
        || (has_extension(file, &["jsonl", "ndjson"]) && !is_own_output(file))
        || (has_extension(file, &["json"]) && is_list())
}

/// The tables in `folder` that this program wrote, as a clause for a message.
pub fn passed_over(folder: &Path) -> String {
    let mut tables = files::Contents::of(folder).unwrap_or_default().files;
    tables.retain(|file| has_extension(file, SEPARATED) && is_own_output(file));
    if tables.is_empty() {
        return String::new();
    }
    let names = quoted(tables.iter().map(|table| files::file_name(table)));
    format!(" (onecycle wrote {names}; such a table is read only if --data names it)")
}

/// The first few of `names` in backticks, for a message.
pub fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<_> =
        names.by_ref().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

fn unquote(text: &str) -> &str {
    let inner = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).unwrap_or(text)
}
