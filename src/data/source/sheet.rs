//! The tables behind a listing.

use anyhow::Result;

use super::targets::Targets;
use crate::data::table::Table;

/// A listing keeps its tables, since the split may need their other columns.
pub struct Sheet {
    pub(super) tables: Vec<Table>,
    /// The column of file names. Like the `targets`, it is a column of the first table.
    pub image: usize,
    pub targets: Targets,
    /// The table and the row of each item.
    pub(super) rows: Vec<[usize; 2]>,
}

impl Sheet {
    /// The training side's table, or the only one.
    pub fn table(&self) -> &Table {
        &self.tables[0]
    }

    /// Each item's cell in the column called `name`, which is blank where a later table lacks it.
    pub fn cells(&self, name: &str) -> Result<Vec<&str>> {
        self.table().column(name)?;
        let columns: Vec<_> = self.tables.iter().map(|table| table.column(name).ok()).collect();
        let cell = |&[table, row]: &[usize; 2]| {
            columns[table].map_or("", |column| self.tables[table].rows[row].cell(column))
        };
        Ok(self.rows.iter().map(cell).collect())
    }
}
