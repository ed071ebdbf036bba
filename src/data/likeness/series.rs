//! Files whose names differ only in their last number, as the frames of a video do.

use std::collections::BTreeMap;

use crate::data::Item;

/// A name taken apart at its last number. These sort `frame9` before `frame10`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Numbered<'a> {
    /// What stands before the number and after it.
    series: [&'a str; 2],
    number: u128,
}

impl<'a> Numbered<'a> {
    pub fn of(name: &'a str) -> Self {
        let is_digit = |letter: char| letter.is_ascii_digit();
        // A number in a folder's name is part of the series.
        let file = name.rfind('/').map_or(0, |slash| slash + 1);
        let Some(last) = name[file..].rfind(is_digit) else {
            return Self { series: [name, ""], number: 0 };
        };
        let (through, after) = name.split_at(file + last + 1);
        let before = through.trim_end_matches(is_digit);
        Self { series: [before, after], number: through[before.len()..].parse().unwrap_or(0) }
    }
}

/// The `chosen` items, series by series, each in the order of its numbers.
pub fn series(items: &[Item], chosen: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for item in chosen {
        let Numbered { series, number } = Numbered::of(&items[item].name);
        all.entry(series).or_default().push((number, item));
    }
    let in_order = |mut numbered: Vec<(u128, usize)>| {
        numbered.sort_unstable();
        numbered.into_iter().map(|(_, item)| item).collect()
    };
    all.into_values().map(in_order).collect()
}
