//! CSV that a spreadsheet can open without running anyone's label or file name as a formula.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::atomic;

/// Writes one line of CSV.
pub fn write_row(out: &mut dyn Write, cells: &[impl AsRef<str>]) -> io::Result<()> {
    // The line goes through a buffer, because `csv` would hide the kind of an I/O error, such as a
    // closed pipe.
    let mut line = csv::Writer::from_writer(Vec::new());
    for cell in cells {
        line.write_field(as_text(cell.as_ref()).as_bytes())?;
    }
    line.write_record(None::<&[u8]>)?;
    line.flush()?;
    out.write_all(line.get_ref())
}

/// Writes a whole file, atomically. The first row is the header.
pub fn save(path: &Path, rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    atomic::write(path, |file| rows.into_iter().try_for_each(|row| Ok(write_row(file, &row)?)))
}

/// A leading apostrophe marks a cell as text. Negative numbers stay numbers.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse().is_ok_and(f64::is_finite) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        let mut line = Vec::new();
        write_row(&mut line, &["=1+1", "-0.5", "-x", " @a", "a,b", "猫"]).unwrap();
        assert_eq!(line, "'=1+1,-0.5,'-x,' @a,\"a,b\",猫\n".as_bytes());
    }
}
