//! Tables with several rows for an image: one for each of its labels, or for each of its points.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::parse::MAX_COLUMNS;
use super::roles::{ONE_IN, presence};
use super::{Table, flag, header, key, points};

/// Whether images get several labels by having a row for each.
pub fn has_row_per_label(table: &Table, image: usize, labels: usize) -> bool {
    // With a column of annotators, the rows of an image are different people's opinions.
    if table.column(header::ANNOTATOR).is_ok() {
        return false;
    }
    let presence = presence(table, image);
    let mut by_image = HashMap::<_, HashSet<_>>::new();
    for row in &table.rows {
        let is_present = presence.is_none_or(|column| flag(row.cell(column)) == Some(true));
        let label = Some(row.cell(labels)).filter(|cell| is_present && !cell.is_empty());
        by_image.entry(row.cell(image)).or_default().extend(label);
    }
    ONE_IN * by_image.values().filter(|labels| labels.len() > 1).count() >= by_image.len()
}

fn repeats(table: &Table, image: usize) -> bool {
    let mut seen = HashSet::new();
    !table.filled(image).all(|name| seen.insert(name))
}

/// Turns a row for each image and point, as in `fname,point,x,y`, into a row for each image.
pub fn gather_points(table: &mut Table, image: usize) -> Result<()> {
    let Ok(&[x, y]) = points::columns(table).as_deref() else { return Ok(()) };
    // The label of a box names its object, and not a point.
    let are_boxes = !table.called(header::SIZE).is_empty();
    let mut names = table.columns_where(points::is_naming_column);
    names.extend(table.called(&["label", "name"]).into_iter().filter(|_| !are_boxes));
    let Some(name) = names.into_iter().find(|&name| name != image && repeats(table, image)) else {
        return Ok(());
    };
    let columns: Vec<_> = [x, y].into_iter().chain(points::visibility(table, x)).collect();

    let mut places = HashMap::new();
    let mut is_first = Vec::new();
    for row in &table.rows {
        let next = places.len();
        is_first.push(*places.entry(row.cell(image)).or_insert(next) == next);
    }
    let mut points = Points::new(&["x", "y", "visible"][..columns.len()], places.len());
    for row in &table.rows {
        let file = row.cell(image);
        let point = row.cell(name);
        let cells = columns.iter().map(|&column| row.cell(column).to_owned()).collect();
        let origin = table.origin_of(row);
        ensure!(!point.is_empty(), "{origin}: column {} names no point", table.list([name]));
        ensure!(
            points.place(places[file], point, cells),
            "{origin}: `{file}` has `{point}` twice, and room for one of each point"
        );
    }
    let mut is_first = is_first.into_iter();
    table.rows.retain(|_| is_first.next() == Some(true));
    points.replace(table, &[&columns[..], &[name]].concat())
}

/// Named points on their way into columns of their own.
pub struct Points {
    /// What follows a point's name in each of its columns.
    endings: &'static [&'static str],
    names: HashMap<String, usize>,
    /// For each row, the cells of each point that it has.
    rows: Vec<HashMap<usize, Vec<String>>>,
}

impl Points {
    pub fn new(endings: &'static [&'static str], rows: usize) -> Self {
        Self { endings, names: HashMap::new(), rows: vec![HashMap::new(); rows] }
    }

    /// Returns whether the row did not have that point yet.
    pub fn place(&mut self, row: usize, name: &str, cells: Vec<String>) -> bool {
        let next = self.names.len();
        let point = *self.names.entry(key(name)).or_insert(next);
        self.rows[row].insert(point, cells).is_none()
    }

    /// Puts the points in `table`, in place of its `columns`.
    pub fn replace(self, table: &mut Table, columns: &[usize]) -> Result<()> {
        /// The table would be nearly all blanks long before this.
        const MAX_CELLS: usize = 100_000_000;
        let width = self.names.len() * self.endings.len();
        ensure!(
            width <= MAX_COLUMNS && width * self.rows.len() <= MAX_CELLS,
            "{}: the rows name {} different points; give each point the same name on every image",
            table.origin,
            self.names.len()
        );
        let kept: Vec<_> = (0..table.names.len()).filter(|it| !columns.contains(it)).collect();
        let blank = vec![String::new(); self.endings.len()];
        for (row, points) in table.rows.iter_mut().zip(&self.rows) {
            let added =
                (0..self.names.len()).flat_map(|point| points.get(&point).unwrap_or(&blank));
            let cells = kept.iter().map(|&column| row.cell(column));
            row.cells = cells.chain(added.map(String::as_str)).collect();
        }
        let mut names: Vec<_> = self.names.into_iter().collect();
        names.sort_unstable_by_key(|&(_, point)| point);
        let added = (names.iter()).flat_map(|(name, _)| {
            self.endings.iter().map(move |ending| format!("{name}_{ending}"))
        });
        table.names = kept.iter().map(|&it| table.names[it].clone()).chain(added).collect();
        Ok(())
    }
}
