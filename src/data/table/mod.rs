//! Tables as people and spreadsheets save them.

mod cells;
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

use anyhow::{Result, ensure};

use super::files::{self, has_extension};
use super::text::Text;
use super::{Origin, ProblemKind, TableConfig, TaskKind};
pub use cells::{Row, Table, quoted};
pub use flags::flag;
pub use header::{key, words};
use outputs::is_own_output;
pub use outputs::{OwnOutput, PREDICTED_BY};

impl Table {
    /// A file with a row for each point becomes a table with a row for each image, unless `task` or
    /// `settings` asks for other targets than points.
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
        let text = Text::read(path)?;
        let file = Origin::file(path);
        let warn = |(line, doubt)| ProblemKind::GuessedEncoding.warning(&file.at(line), doubt);
        Ok(Self { warning: text.doubt().map(warn), ..Self::parse(&text.content, file)? })
    }

    /// The column of file names.
    pub fn image(&self, settings: &TableConfig) -> Result<usize> {
        settings.image.as_ref().map_or_else(|| roles::image(self), |name| self.column(name))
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
