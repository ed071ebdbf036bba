//! Numbers with a decimal point or a decimal comma, and with or without groups of thousands.

use anyhow::{Result, bail};

use super::Table;
use crate::data::DecimalMark;

/// Reads the numbers of one table.
#[derive(Clone, Copy)]
pub struct Numbers {
    /// Decides a cell that reads both ways, such as `1,234`.
    mark: Option<DecimalMark>,
}

impl Numbers {
    /// Without a `stated` mark, the cells of `columns` that read only one way settle the others.
    pub fn new(table: &Table, columns: &[usize], stated: Option<DecimalMark>) -> Self {
        Self { mark: stated.or_else(|| infer_mark(table, columns)) }
    }

    /// If every coordinate has the same mark, it is the decimal one: they are not all in the
    /// thousands.
    pub fn of_pixels(self, table: &Table, columns: &[usize]) -> Self {
        let everywhere = |mark: char| {
            columns.iter().all(|&column| table.filled(column).all(|cell| cell.contains(mark)))
        };
        let point = || everywhere('.').then_some(DecimalMark::Point);
        let comma = || everywhere(',').then_some(DecimalMark::Comma);
        let plain = || has_plain_points(table, columns).then_some(DecimalMark::Point);
        Self { mark: self.mark.or_else(point).or_else(comma).or_else(plain) }
    }

    /// A finite number, or `None` for a cell that is blank or says that it is.
    pub fn read(self, cell: &str) -> Result<Option<f64>> {
        match (readings(cell), self.mark) {
            ([Some(point), Some(comma)], None) if point != comma => bail!(
                "`{cell}` could be {point} or {comma}; set data.table.decimal to \".\" or \",\", whichever is the decimal mark"
            ),
            ([Some(number), _], None | Some(DecimalMark::Point))
            | ([_, Some(number)], _)
            | ([Some(number), None], _) => Ok(Some(number)),
            _ if is_blank(cell) => Ok(None),
            _ => bail!("`{cell}` is not a plain number, such as -12.5"),
        }
    }
}

pub fn is_blank(cell: &str) -> bool {
    const BLANKS: &[&str] = &["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
    BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// The value of `cell` by either mark, for telling what kind of column it is in.
pub fn any_reading(cell: &str) -> Option<f64> {
    let [point, comma] = readings(cell);
    point.or(comma)
}

/// `7` for `7.0` or `7,00`. Three zeros may be a group of thousands.
pub fn whole(cell: &str) -> Option<&str> {
    let (whole, fraction) = cell.split_once(['.', ','])?;
    let digits = whole.trim_start_matches(['-', '\u{2212}']);
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && matches!(fraction, "0" | "00")).then_some(whole)
}

fn infer_mark(table: &Table, columns: &[usize]) -> Option<DecimalMark> {
    let cells = || columns.iter().flat_map(|&column| table.filled(column));
    let mut points = false;
    let mut commas = false;
    for [point, comma] in cells().map(readings) {
        points |= point.is_some() && comma.is_none();
        commas |= comma.is_some() && point.is_none();
    }
    // In a column that also has `950`, `12.500` may have a decimal point or a group of thousands.
    let is_mixed = |&column: &usize| {
        let numbers = || table.filled(column).filter(|cell| any_reading(cell).is_some());
        numbers().any(|cell| cell.contains('.')) && numbers().any(|cell| !cell.contains('.'))
    };
    match (points, commas) {
        (true, false) => Some(DecimalMark::Point),
        (false, true) => Some(DecimalMark::Comma),
        (false, false) if table.separator.is_some() && columns.iter().any(is_mixed) => None,
        (false, false) => has_plain_points(table, columns).then_some(DecimalMark::Point),
        (true, true) => None,
    }
}

/// Where `1.234` means a thousand and more, spreadsheets separate cells by semicolons.
fn has_plain_points(table: &Table, columns: &[usize]) -> bool {
    let mut cells = columns.iter().flat_map(|&column| table.filled(column));
    table.separator != Some(b';') && !cells.any(|cell| cell.contains(','))
}

/// `cell` read with a decimal point, and with a decimal comma.
fn readings(cell: &str) -> [Option<f64>; 2] {
    if !cell.is_ascii() {
        let plain: String = cell
            .chars()
            .map(|c| match c {
                '\u{a0}' | '\u{202f}' => ' ',
                '\u{2212}' => '-',
                '\u{2019}' => '\'',
                // Full-width digits and marks lie at a fixed distance from ASCII's.
                '\u{ff0b}'..='\u{ff19}' => char::from((u32::from(c) - 0xfee0) as u8),
                other => other,
            })
            .collect();
        return if plain.is_ascii() { readings(&plain) } else { [None; 2] };
    }
    [parse(cell, '.', ','), parse(cell, ',', '.')]
}

fn parse(cell: &str, decimal: char, thousands: char) -> Option<f64> {
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, ""));
    let grouping = [thousands, ' ', '\''];
    let number: f64 = if let Some((first, rest)) = whole.split_once(grouping) {
        let first = first.trim_start_matches(['-', '+']);
        let is_group =
            |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !(1..=3).contains(&first.len())
            || first.starts_with('0')
            || !rest.split(grouping).all(is_group)
        {
            return None;
        }
        format!("{}.{fraction}", whole.replace(grouping, "")).parse().ok()?
    } else if decimal == '.' {
        cell.parse().ok()?
    } else {
        cell.replacen(decimal, ".", 1).parse().ok()?
    };
    number.is_finite().then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_they_were_meant() {
        let cases = [
            ("12", 12.0),
            ("-0.125", -0.125),
            ("0,125", 0.125),
            ("12,5", 12.5),
            ("1,5E+03", 1500.0),
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1.250.000", 1_250_000.0),
            ("1\u{a0}234,5", 1234.5),
            ("1'234", 1234.0),
            ("７９．５", 79.5),
            ("\u{2212}2", -2.0),
        ];
        for (cell, number) in cases {
            assert_eq!(Numbers { mark: None }.read(cell).unwrap(), Some(number), "{cell}");
        }
    }

    #[test]
    fn what_is_no_number_is_refused() {
        for cell in ["inf", "1e999", "12 kg", "1,2,3", "1 2", "#DIV/0!", "(3)", "1.2.2024", "10²"]
        {
            assert!(Numbers { mark: Some(DecimalMark::Point) }.read(cell).is_err(), "{cell}");
        }
    }
}
