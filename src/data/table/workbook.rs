//! A sheet of a workbook as a table.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use calamine::{Data, Reader, SheetType, SheetVisible, Sheets};
use csv::StringRecord;

use super::{Row, Table, quoted, roles};
use crate::data::Origin;
use crate::data::question::{Question, Reading};

pub const EXTENSIONS: &[&str] = &["xlsx", "xlsm", "xlsb", "xls", "ods"];

/// This limits a workbook's size once it is unpacked.
const MAX_BYTES: u128 = 1 << 30;
/// The empty cells to the left of each filled one count too.
const MAX_CELLS: usize = 50_000_000;

type Workbook = Sheets<BufReader<File>>;

/// The sheet called `wanted`, or else the only visible one that lists images.
pub fn read(path: &Path, wanted: Option<&str>) -> Result<Table> {
    let file = Origin::file(path);
    let mut workbook = open(path).with_context(|| format!("cannot read the workbook {file}"))?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| match wanted {
        Some(wanted) => sheet.name == wanted,
        None => sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible,
    });
    let names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    let mut tables = Vec::new();
    for name in &names {
        let rows = rows(&mut workbook, name)
            .with_context(|| format!("{file}: cannot read the sheet `{name}`"))?;
        tables.push((name, Table::of_rows(file.clone(), rows, None)));
    }
    let lists_images = |table: &Result<Table>| table.iter().any(|it| roles::image(it).is_ok());
    if tables.iter().any(|(_, table)| lists_images(table)) {
        tables.retain(|(_, table)| lists_images(table));
    } else {
        tables.truncate(1);
    }
    if tables.len() > 1 {
        let names = tables.iter().map(|(name, _)| name.as_str());
        let doubt = format!("{file}: the sheets {} each list images", quoted(names.clone()));
        let reading = |name| Reading::of(format!("the sheet `{name}`")).set("table.sheet", name);
        bail!(Question::new(doubt, names.map(reading)));
    }
    let (_, table) = tables.pop().with_context(|| {
        format!("{file} has no such sheet; its sheets are {}", quoted(workbook.sheet_names()))
    })?;
    table
}

fn open(path: &Path) -> Result<Workbook> {
    let file = File::open(path)?;
    let packed = file.metadata()?.len().into();
    let unpacked = zip::ZipArchive::new(file).ok().and_then(|zip| zip.decompressed_size());
    ensure!(
        unpacked.unwrap_or(packed) <= MAX_BYTES,
        "unpacked, it is larger than the limit of {} MB",
        MAX_BYTES >> 20
    );
    Ok(calamine::open_workbook_auto(path)?)
}

/// The rows that are not blank.
fn rows(workbook: &mut Workbook, sheet: &str) -> Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    let mut cells = 0;
    let mut add = |(row, column): (usize, usize), value: &Data| {
        let text = match value {
            Data::Empty => return Ok(()),
            // A date's serial number would pass for an amount.
            Data::DateTime(_) => format!("day {value}"),
            _ => value.to_string(),
        };
        let line = Some(row + 1);
        if rows.last().is_none_or(|last| last.line != line) {
            rows.push(Row { line, cells: StringRecord::new() });
        }
        let record = &mut rows.last_mut().expect("a row was just added").cells;
        let gap = column.checked_sub(record.len()).context("its cells are out of order")?;
        cells += gap + 1;
        ensure!(cells <= MAX_CELLS, "it passes the limit of {MAX_CELLS} cells");
        (0..gap).for_each(|_| record.push_field(""));
        record.push_field(&text);
        Ok(())
    };
    if let Sheets::Xlsx(workbook) = workbook {
        // The sheet is read cell by cell, since a stray one in a far corner would make a whole
        // range huge.
        let mut reader = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_cell()? {
            let (row, column) = cell.get_position();
            add((row as usize, column as usize), &cell.get_value().clone().into())?;
        }
    } else {
        let range = workbook.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            add((top as usize + row, left as usize + column), value)?;
        }
    }
    rows.retain(|row| row.width() > 0);
    Ok(rows)
}
