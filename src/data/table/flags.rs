//! Cells that say yes or no.

use anyhow::{Result, bail};

use super::{Row, Table, number};

/// Yes or no, as people type it and as spreadsheets in the commonest languages write it.
pub fn flag(cell: &str) -> Option<bool> {
    const YES: &[&str] =
        &["1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero"];
    const NO: &[&str] = &["0", "false", "f", "no", "n", "falsch", "faux", "falso"];
    if let Some(number) = spelt_out(cell) {
        return [0.0, 1.0].contains(&number).then_some(number == 1.0);
    }
    let among = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    if among(NO) { Some(false) } else { among(YES).then_some(true) }
}

pub fn is_minus_one(cell: &str) -> bool {
    cell == "-1" || spelt_out(cell) == Some(-1.0)
}

/// The value of a number in more than plain digits, such as `1.0` or `1E+00`. `01` is a code.
fn spelt_out(cell: &str) -> Option<f64> {
    number::any_reading(Some(cell).filter(|cell| !cell.bytes().all(|byte| byte.is_ascii_digit()))?)
}

/// What -1 and blanks mean in the 0/1 columns of one table.
#[derive(Clone, Copy)]
pub struct Flags {
    /// If a 0 occurs, -1 is a third answer. Among attributes of only -1 and 1, it means no.
    has_zeros: bool,
    /// Whether a row of blanks was never filled in.
    skips_rows: bool,
}

impl Flags {
    pub fn new(table: &Table, columns: &[usize]) -> Self {
        /// If fewer rows than this are blank, they are images without any of the labels.
        const MANY: usize = 3;
        let cells = || columns.iter().flat_map(|&column| table.filled(column));
        let has_zeros = cells().any(|cell| flag(cell) == Some(false));
        let mut blank = 0;
        let mut partly_blank = 0;
        for row in &table.rows {
            match columns.iter().filter(|&&column| row.cell(column).is_empty()).count() {
                0 => {}
                blanks if blanks == columns.len() => blank += 1,
                _ => partly_blank += 1,
            }
        }
        let writes_no = has_zeros || cells().any(is_minus_one);
        Self { has_zeros, skips_rows: writes_no && blank >= MANY && blank > partly_blank }
    }

    /// A later table of the same data may happen to lack a 0, so it reads -1 as the `first` does.
    pub fn following(self, first: Self) -> Self {
        Self { has_zeros: self.has_zeros || first.has_zeros, ..self }
    }

    /// `None` where the answer is unknown.
    pub fn read(self, cell: &str) -> Result<Option<bool>> {
        match flag(cell) {
            Some(answer) => Ok(Some(answer)),
            None if cell.is_empty() => Ok(Some(false)),
            None if is_minus_one(cell) => Ok((!self.has_zeros).then_some(false)),
            None => bail!("`{cell}` is neither 0 nor 1"),
        }
    }

    pub fn is_unlabelled(self, row: &Row, columns: &[usize]) -> bool {
        self.skips_rows && columns.iter().all(|&column| row.cell(column).is_empty())
    }
}
