//! The splits that users make themselves. Each gives the side of each item, or `None` where that
//! cannot be read.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};

use crate::data::files::file_name;
use crate::data::side::Side;
use crate::data::source::{Listing, lost_image};
use crate::data::table::{quoted, roles};
use crate::data::{DataConfig, Item, Origin, Problem, ProblemKind, read_text};

pub fn by_column(
    name: &str,
    listing: &Listing,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Option<Side>>> {
    let sheet = listing
        .sheet
        .as_ref()
        .context("data.split.column needs a table; split folders by `folders` or `fraction`")?;
    let read = |((cell, item), &own): ((&str, &Item), &Option<Side>)| {
        // The table of another side needs no such column.
        let own = own.filter(|&side| cell.is_empty() && side != Side::Train);
        let side = roles::side(name, cell).or(own);
        if side.is_none() {
            let found = if cell.is_empty() { "blank".into() } else { format!("`{cell}`") };
            let cause = format!(
                "column `{name}` is {found}; write true or false, 1 or 0, yes or no, train, valid or test"
            );
            problems.push(ProblemKind::BadSplit.error(&item.origin, cause));
        }
        side
    };
    Ok(sheet.cells(name)?.into_iter().zip(&listing.items).zip(&listing.sides).map(read).collect())
}

pub fn by_folders(
    folders: &[String],
    listing: &Listing,
    problems: &mut Vec<Problem>,
) -> Vec<Option<Side>> {
    let holds = |folder: &String, item: &Item| {
        Path::new(&item.name).starts_with(folder)
            || item.path.starts_with(listing.root.join(folder))
    };
    for folder in
        folders.iter().filter(|folder| !listing.items.iter().any(|item| holds(folder, item)))
    {
        let cause = format!(
            "data.split.folders names `{folder}`, and no image is in a folder of that name"
        );
        problems.push(ProblemKind::BadSplit.error(&listing.origin(), cause));
    }
    let validates = |item| folders.iter().any(|folder| holds(folder, item));
    let side = |item| Some(if validates(item) { Side::Valid } else { Side::Train });
    listing.items.iter().map(side).collect()
}

pub fn by_list(
    config: &DataConfig,
    list: &Path,
    items: &[Item],
    problems: &mut Vec<Problem>,
) -> Result<Vec<Option<Side>>> {
    // A line holds an item's name or its file's name, with or without the extension.
    let mut named = HashMap::<String, BTreeSet<usize>>::new();
    for (index, item) in items.iter().enumerate() {
        for name in [item.name.clone(), file_name(&item.path)] {
            named
                .entry(Path::new(&name).with_extension("").to_string_lossy().into())
                .or_default()
                .insert(index);
            named.entry(name).or_default().insert(index);
        }
    }
    let file = Origin::file(list);
    let mut sides = vec![Some(Side::Train); items.len()];
    for (line, name) in
        (1..).zip(read_text(list)?.lines()).filter(|(_, name)| !name.trim().is_empty())
    {
        let name = name.trim().trim_start_matches("./").replace('\\', "/");
        let found = named.get(&name).into_iter().flatten().copied();
        let names: BTreeSet<_> = found.clone().map(|item| &items[item].name).collect();
        let cause = match names.len() {
            0 => {
                let cause = format!("the data has no image `{name}`");
                problems.push(lost_image(
                    config,
                    ProblemKind::MissingImage,
                    &file.at(line),
                    &cause,
                ));
                continue;
            }
            2.. if !names.contains(&name) => {
                format!("`{name}` could be any of {}; write the whole name", quoted(names))
            }
            count => {
                found
                    .filter(|&item| count == 1 || items[item].name == name)
                    .for_each(|item| sides[item] = Some(Side::Valid));
                continue;
            }
        };
        problems.push(ProblemKind::BadSplit.error(&file.at(line), cause));
    }
    Ok(sides)
}
