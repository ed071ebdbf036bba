//! Which images validate.

mod draw;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::files::{below, file_name, name_below};
use super::source::{Listing, Sheet};
use super::table::{labels, quoted, roles};
use super::{
    DataConfig, Fraction, Item, Origin, Problem, ProblemKind, Source, SplitConfig, TaskKind,
    read_text,
};
use draw::Draw;

/// The group that is an image's own folder, where no column has this name.
const FOLDER_GROUP: &str = "folder";

/// The person whom the book holds out.
const BIWI_FOLDER: &str = "13";

pub struct Splitter {
    rule: Rule,
    /// What is wrong with the user's own split, or with the groups.
    pub problems: Vec<Problem>,
}

enum Rule {
    /// Whether each item validates, or `None` where that cannot be read.
    Given(Vec<Option<bool>>),
    Drawn(Draw),
}

impl Splitter {
    /// `config` is settled.
    pub fn new(config: &SplitConfig, listing: &Listing, seed: u64) -> Result<Self> {
        let mut problems = Vec::new();
        let rule = if let Some(column) = &config.column {
            Rule::Given(by_column(column, listing, &mut problems)?)
        } else if let Some(list) = &config.list {
            Rule::Given(by_list(&below(&listing.root, list), &listing.items, &mut problems)?)
        } else if !config.folders.is_empty() {
            Rule::Given(by_folders(&config.folders, listing, &mut problems))
        } else {
            let groups = config
                .group
                .as_ref()
                .map(|name| groups(name, listing, &mut problems))
                .transpose()?;
            Rule::Drawn(Draw {
                seed,
                fraction: config.fraction.unwrap_or_default().get(),
                stratify: config.stratify,
                groups,
            })
        };
        Ok(Self { rule, problems })
    }

    /// The training and validation items, ascending. `digests` identifies each item's content,
    /// and is `None` for an item to leave out.
    pub fn split(&self, items: &[Item], digests: &[Option<u128>]) -> (Vec<usize>, Vec<usize>) {
        let validates = match &self.rule {
            Rule::Given(validates) => validates.clone(),
            Rule::Drawn(draw) => draw.validates(items, digests),
        };
        let side = |side| {
            (0..items.len())
                .filter(|&item| digests[item].is_some() && validates[item] == Some(side))
                .collect()
        };
        (side(false), side(true))
    }
}

/// The split that `config` asks for, with nothing left to recognise.
pub fn settle(config: &DataConfig, listing: &Listing) -> Result<SplitConfig> {
    let mut split = config.split.clone();
    let drawn = split.fraction.is_some() || split.group.is_some() || split.stratify;
    let ways = [split.column.is_some(), !split.folders.is_empty(), split.list.is_some(), drawn];
    match ways.into_iter().filter(|&way| way).count() {
        0 => split = own(config.source, listing).unwrap_or_default(),
        1 => {}
        _ => bail!(
            "data.split asks for two splits; keep `column`, or `folders`, or `list`, or any of `fraction`, `group` and `stratify`"
        ),
    }
    ensure!(
        !split.stratify || matches!(config.task, TaskKind::SingleLabel | TaskKind::MultiLabel),
        "data.split.stratify needs labels, and this task has {}",
        config.task
    );
    if split.is_drawn() {
        split.fraction.get_or_insert_with(Fraction::default);
        if let (None, Some(sheet)) = (&split.group, &listing.sheet) {
            split.group = group_column(sheet)?;
        }
    }
    Ok(split)
}

/// The config's split, or the data's own, if either marks images of this data; else every image
/// validates.
pub fn for_scoring(config: &DataConfig, listing: &Listing) -> (SplitConfig, Splitter) {
    let given = [Some(config.split.clone()), own(config.source, listing)];
    for split in given.into_iter().flatten().filter(|split| !split.is_drawn()) {
        if let Ok(splitter) = Splitter::new(&split, listing, 0)
            && matches!(&splitter.rule, Rule::Given(validates) if validates.contains(&Some(true)))
        {
            return (split, splitter);
        }
    }
    let rule = Rule::Given(vec![Some(true); listing.items.len()]);
    (SplitConfig::default(), Splitter { rule, problems: Vec::new() })
}

/// The split that the data brings along, if any.
fn own(source: Source, listing: &Listing) -> Option<SplitConfig> {
    if let Some(Sheet { table, .. }) = &listing.sheet
        && let Some(column) = roles::split(table)
    {
        return Some(SplitConfig {
            column: Some(table.names[column].clone()),
            ..SplitConfig::default()
        });
    }
    let top: BTreeSet<_> =
        listing.items.iter().filter_map(|item| Some(item.name.split_once('/')?.0)).collect();
    let validates = |folder: &&str| match source {
        Source::Biwi => *folder == BIWI_FOLDER && top.len() > 1,
        // Without a training folder, `valid` is the name of a class.
        _ => {
            roles::side(folder) == Some(true)
                && top.iter().any(|other| roles::side(other) == Some(false))
        }
    };
    let folders: Vec<_> = top.iter().copied().filter(validates).map(String::from).collect();
    (!folders.is_empty()).then(|| SplitConfig { folders, ..SplitConfig::default() })
}

fn group_column(sheet: &Sheet) -> Result<Option<String>> {
    let table = &sheet.table;
    let mut groups = roles::groups(table);
    groups.retain(|column| *column != sheet.image && !sheet.targets.contains(column));
    ensure!(
        groups.len() < 2,
        "{}: {} could each group the images; choose with data.split.group in a config",
        table.origin,
        table.list(groups)
    );
    Ok(groups.pop().map(|column| table.names[column].clone()))
}

fn by_column(
    name: &str,
    listing: &Listing,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Option<bool>>> {
    let sheet = listing
        .sheet
        .as_ref()
        .context("data.split.column needs a table; split folders by `folders` or `fraction`")?;
    let read = |(cell, item): (&str, &Item)| {
        let validates = roles::validates(cell);
        if validates.is_none() {
            let found = if cell.is_empty() { "blank".into() } else { format!("`{cell}`") };
            let cause = format!(
                "column `{name}` is {found}; write true or false, 1 or 0, yes or no, valid or train"
            );
            problems.push(ProblemKind::BadSplit.error(&item.origin, cause));
        }
        validates
    };
    Ok(sheet.cells(name)?.into_iter().zip(&listing.items).map(read).collect())
}

fn by_folders(
    folders: &[String],
    listing: &Listing,
    problems: &mut Vec<Problem>,
) -> Vec<Option<bool>> {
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
    listing
        .items
        .iter()
        .map(|item| Some(folders.iter().any(|folder| holds(folder, item))))
        .collect()
}

fn by_list(list: &Path, items: &[Item], problems: &mut Vec<Problem>) -> Result<Vec<Option<bool>>> {
    // A line is an item's name or its file's, with or without the extension.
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
    let mut validates = vec![Some(false); items.len()];
    for (line, name) in
        (1..).zip(read_text(list)?.lines()).filter(|(_, name)| !name.trim().is_empty())
    {
        let name = name.trim().trim_start_matches("./").replace('\\', "/");
        let found = named.get(&name).into_iter().flatten().copied();
        let names: BTreeSet<_> = found.clone().map(|item| &items[item].name).collect();
        let cause = match names.len() {
            0 => format!("the data has no image `{name}`"),
            2.. if !names.contains(&name) => {
                format!("`{name}` could be any of {}; write the whole name", quoted(names))
            }
            count => {
                found
                    .filter(|&item| count == 1 || items[item].name == name)
                    .for_each(|item| validates[item] = Some(true));
                continue;
            }
        };
        problems.push(ProblemKind::BadSplit.error(&file.at(line), cause));
    }
    Ok(validates)
}

/// Each item's group.
fn groups(name: &str, listing: &Listing, problems: &mut Vec<Problem>) -> Result<Vec<String>> {
    let cells = match &listing.sheet {
        Some(sheet) if name != FOLDER_GROUP || sheet.table.column(name).is_ok() => {
            sheet.cells(name)?
        }
        _ => {
            ensure!(
                name == FOLDER_GROUP,
                "without a table, data.split.group can only be \"{FOLDER_GROUP}\""
            );
            let folder = |item: &Item| {
                name_below(&listing.root, item.path.parent().unwrap_or(&listing.root))
            };
            return Ok(listing.items.iter().map(folder).collect());
        }
    };
    for (_, item) in cells.iter().zip(&listing.items).filter(|(cell, _)| cell.is_empty()) {
        problems.push(
            ProblemKind::BadSplit.error(
                &item.origin,
                format!("column `{name}` is blank, so the image has no group"),
            ),
        );
    }
    // `Ann` and `ann` are one person: joining two groups in error costs less than a leak.
    Ok(cells.into_iter().map(|cell| labels::tidy(cell).to_lowercase()).collect())
}
