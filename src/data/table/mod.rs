//! Tables as people and spreadsheets save them.

mod header;
pub mod labels;
pub mod number;
mod outputs;
mod parse;
pub mod roles;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use csv::StringRecord;

use super::files::{Contents, file_name, has_extension};
use super::text::Text;
use super::{Origin, Problem, ProblemKind};
pub use header::key;
pub use outputs::PREDICTED_BY;
use outputs::is_own_output;

/// A header and at least one row.
pub struct Table {
    /// The header's line.
    pub origin: Origin,
    /// Empty where a column has no name.
    pub names: Vec<String>,
    pub rows: Vec<Row>,
    /// Names the encoding, if that had to be guessed.
    pub warning: Option<Problem>,
    separator: u8,
}

pub struct Row {
    pub line: usize,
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
    pub fn read(path: &Path) -> Result<Self> {
        if has_extension(path, WORKBOOKS) {
            bail!("{} is a workbook; save its sheet as \"CSV UTF-8\"", path.display());
        }
        let (text, file) = (Text::read(path)?, Origin::file(path));
        let warn = |(line, doubt)| ProblemKind::GuessedEncoding.warning(&file.at(line), doubt);
        Ok(Self { warning: text.doubt().map(warn), ..Self::parse(&text.content, file)? })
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
}

const TABLES: &[&str] = &["csv", "tsv", "tab"];
const WORKBOOKS: &[&str] = &["xlsx", "xlsm", "xls", "ods", "numbers"];

/// The table in `folder`: its only one, or `train.csv` among several. What this program wrote
/// does not count, or a model would be scored against its own answers.
pub fn find(folder: &Path) -> Result<Option<PathBuf>> {
    let mut tables = Contents::of(folder)?.files;
    tables.retain(|file| has_extension(file, TABLES) && !is_own_output(file));
    if tables.len() < 2 {
        return Ok(tables.pop());
    }
    let train = tables.iter().find(|table| file_name(table).eq_ignore_ascii_case("train.csv"));
    train.cloned().map(Some).with_context(|| {
        format!(
            "{} holds several tables, {}; name one with --data, or with data.table.file in a config",
            folder.display(),
            quoted(tables.iter().map(|table| file_name(table)))
        )
    })
}

/// The tables in `folder` that [`find`] does not count, as a clause for a message.
pub fn passed_over(folder: &Path) -> String {
    let mut tables = Contents::of(folder).unwrap_or_default().files;
    tables.retain(|file| has_extension(file, TABLES) && is_own_output(file));
    if tables.is_empty() {
        return String::new();
    }
    let names = quoted(tables.iter().map(|table| file_name(table)));
    format!(" (onecycle wrote {names}; such a table is read only if --data names it)")
}

/// Yes or no, as people type it and as spreadsheets in the commonest languages write it.
pub fn flag(cell: &str) -> Option<bool> {
    const YES: &[&str] = &[
        "1",
        "1.0",
        "1,0",
        "true",
        "t",
        "yes",
        "y",
        "wahr",
        "vrai",
        "verdadero",
        "verdadeiro",
        "vero",
    ];
    const NO: &[&str] = &["0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso"];
    let among = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    if among(NO) { Some(false) } else { among(YES).then_some(true) }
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
