//! The columns that hold points.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use super::header::{self, is_word_with};
use super::{Table, key};

/// What the points of these x and y columns are called. Empty for a lone `x,y`.
pub fn names(columns: &[String]) -> Vec<String> {
    let name = |x: &String| coordinate(x).map_or_else(|| key(x), |(point, _)| point.to_owned());
    let names: Vec<_> = columns.iter().step_by(2).map(name).collect();
    if names == [""] { Vec::new() } else { names }
}

/// Whether a column called `name` says which point a row is of.
pub fn is_naming_column(name: &str) -> bool {
    is_word_with(name, header::POINT, &[header::IDENTIFIER, &["", "name", "index", "idx"]].concat())
}

/// The column that says whether the point of the column `x` can be seen.
pub fn visibility(table: &Table, x: usize) -> Option<usize> {
    let (point, _) = coordinate(table.names.get(x)?)?;
    table.names.iter().position(|name| is_word_with(name, header::VISIBILITY, &[&key(point)]))
}

/// The columns of points, as x, y, x, y, ...: `x,y`, `x0,y0,x1,y1`, `nose_x,nose_y` or
/// `xNose,yNose`. Numbered points are in the order of their numbers, and named ones in the
/// table's.
pub fn columns(table: &Table) -> Result<Vec<usize>> {
    let mut points = HashMap::<String, [Option<usize>; 2]>::new();
    for (column, name) in table.names.iter().enumerate() {
        if let Some((point, axis)) = coordinate(name) {
            let earlier = points.entry(key(point)).or_default()[axis].replace(column);
            ensure!(
                earlier.is_none(),
                "{}: two columns are called `{name}`; rename one",
                table.origin
            );
        }
    }
    // A lone `y` is the usual name of a target, and a lone `x_ray` a label: not half a point.
    let is_named = |point: &str| point.contains(char::is_alphabetic);
    if points.iter().all(|(point, [x, y])| x.is_none() || (y.is_none() && is_named(point))) {
        return Ok(Vec::new());
    }
    let mut points: Vec<_> = points.into_iter().collect();
    points.sort_by_key(|(point, columns)| (point.parse::<u64>().ok(), *columns));
    let mut columns = Vec::new();
    for (_, pair) in points {
        let [Some(x), Some(y)] = pair else {
            bail!(
                "{}: the coordinate {} has no column for its other axis",
                table.origin,
                table.list(pair.into_iter().flatten())
            );
        };
        columns.extend([x, y]);
    }
    Ok(columns)
}

/// The point that a column belongs to, and its axis, which is the name's first or last word.
fn coordinate(name: &str) -> Option<(&str, usize)> {
    let is_one_word = |a: Option<char>, b: Option<char>| {
        a.zip(b).is_some_and(|(a, b)| {
            a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
        })
    };
    let first = name.chars().next();
    let last = name.chars().next_back();
    [['x', 'X'], ['y', 'Y']].into_iter().enumerate().find_map(|(axis, letter)| {
        let after =
            name.strip_prefix(letter).filter(|rest| !is_one_word(first, rest.chars().next()));
        let before =
            name.strip_suffix(letter).filter(|rest| !is_one_word(rest.chars().next_back(), last));
        let is_gap = |letter: char| letter.is_whitespace() || "_-.:/".contains(letter);
        Some((after.or(before)?.trim_matches(is_gap), axis))
    })
}
