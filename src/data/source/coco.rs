//! COCO's JSON: images, categories, and the objects that join the two.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;
use serde::Deserialize;
use serde_json::Value;

use super::finder::Finder;
use super::objects::{self, Object};
use super::parts::{self, Family, Part};
use super::{Listing, Place};
use crate::data::files::{file_name, has_extension, require_at_most, start_of};
use crate::data::{DataConfig, Origin, ProblemKind, TaskKind};

const MAX_BYTES: u64 = 1 << 30;
/// This many bytes leave room for the licences and the like, before one of the three lists begins.
const START: u64 = 64 << 10;

/// The files of COCO's other challenges begin with these, and hold no classes of things.
const OTHER_KINDS: &[&str] = &["captions_", "panoptic_", "image_info_"];

#[derive(Deserialize)]
struct File {
    images: Vec<Image>,
    #[serde(default)]
    annotations: Vec<Instance>,
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Id,
    file_name: String,
}

#[derive(Deserialize)]
struct Instance {
    image_id: Id,
    category_id: Id,
    /// x, y and visibility for each of its category's points.
    keypoints: Option<Box<[f32]>>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
    keypoints: Option<Vec<Value>>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(try_from = "Value")]
enum Id {
    Number(i64),
    Text(Box<str>),
}

impl TryFrom<Value> for Id {
    type Error = &'static str;

    /// An id that has been through a spreadsheet may be `7.0`.
    fn try_from(id: Value) -> Result<Self, Self::Error> {
        let whole = || id.as_f64().filter(|id| id.fract() == 0.0).map(|id| id as i64);
        let number = id.as_i64().or_else(whole).map(Self::Number);
        let text = || Some(Self::Text(id.as_str()?.into()));
        number.or_else(text).ok_or("an id must be a whole number or text")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "`{text}`"),
        }
    }
}

pub fn is_file(file: &Path) -> bool {
    let name = file_name(file);
    has_extension(file, &["json"])
        && !OTHER_KINDS.iter().any(|kind| name.starts_with(kind))
        && {
            let start: String = start_of(file, START).split_whitespace().collect();
            let lists = ["images", "annotations", "categories"];
            start.starts_with('{') && lists.iter().any(|list| start.contains(&format!("\"{list}\":[{{")))
            // A task of Label Studio has `annotations` too, and its YOLO export `categories`.
            && !start.contains("\"result\":[") && name != "notes.json"
        }
}

pub fn is_at(root: &Path) -> Result<bool> {
    Ok(!parts::families(root, &is_file)?.is_empty())
}

pub fn read(config: &DataConfig, place: &Place) -> Result<Listing> {
    let mut listing = Listing::at(&place.root);
    let mut finder = Finder::new(&place.root);
    for part in locate(config.task, place)? {
        listing.read_side(&part.file, part.side, |it| add(config, &part, &mut finder, it))?;
    }
    Ok(listing)
}

fn locate(task: TaskKind, place: &Place) -> Result<Family> {
    let mut families = parts::families(&place.root, &is_file)?;
    if let Some(file) = &place.file {
        return Ok(parts::of_named(place, file, families));
    }
    // COCO itself has the files of several challenges side by side.
    let wanted = if task == TaskKind::Points { "keypoints" } else { "instances" };
    let suits = |family: &Family| file_name(&family[0].file).contains(wanted);
    if families.iter().any(suits) {
        families.retain(suits);
    }
    parts::choose(&place.root, families)?
        .with_context(|| format!("{} holds no JSON file of COCO's kind", place.root.display()))
}

fn parse(file: &Path) -> Result<File> {
    require_at_most(file, MAX_BYTES)?;
    Ok(serde_json::from_str(&UTF_8.decode(&std::fs::read(file)?).0)?)
}

fn add(config: &DataConfig, part: &Part, finder: &mut Finder, listing: &mut Listing) -> Result<()> {
    let origin = Origin::file(&part.file);
    let File { images, annotations, categories } =
        parse(&part.file).with_context(|| format!("cannot read {origin} as COCO's JSON"))?;
    if annotations.is_empty() {
        let cause = format!("lists {} images and no object", images.len());
        listing.add_unlabelled(images.len(), &origin, cause);
        return Ok(());
    }
    let mut faults = Vec::new();
    let mut places = HashMap::new();
    for (place, image) in images.iter().enumerate() {
        if places.insert(&image.id, place).is_some() {
            faults.push(format!("two images have the id {}", image.id));
        }
    }
    let categories: HashMap<_, _> = categories.iter().map(|it| (&it.id, it)).collect();
    let mut objects: Vec<Vec<Object>> = images.iter().map(|_| Vec::new()).collect();
    for (number, Instance { image_id, category_id, keypoints }) in (1..).zip(&annotations) {
        let mut add = || {
            let place =
                places.get(image_id).with_context(|| format!("no image has the id {image_id}"));
            let category = categories.get(category_id);
            let category =
                category.with_context(|| format!("no category has the id {category_id}"))?;
            let numbers = keypoints.as_deref().unwrap_or_default();
            let mut object = Object::new(&category.name, numbers, 3);
            if config.task == TaskKind::Points && !numbers.is_empty() {
                object.points = in_order(&object.points, category, numbers.len(), listing)?;
            }
            objects[*place?].push(object);
            anyhow::Ok(())
        };
        faults.extend(add().err().map(|cause| format!("annotation {number}: {cause}")));
    }
    listing.problems.extend(faults.iter().map(|fault| ProblemKind::BadRow.error(&origin, fault)));

    let names: Vec<_> = images.iter().map(|image| image.file_name.as_str()).collect();
    match &config.table.folder {
        Some(folder) => finder.look_in(listing.root.join(folder), part.side),
        None => finder.look_for(&part.file, part.side, &names)?,
    }
    for (name, objects) in names.iter().zip(objects) {
        if let Some(path) = listing.found(config, &origin, finder.find(name)) {
            objects::add(listing, config.task, path, origin.clone(), &objects);
        }
    }
    Ok(())
}

/// An object's `points` in the order of the listing's names, which the first object sets.
fn in_order(
    points: &[Option<[f32; 2]>],
    category: &Category,
    numbers: usize,
    listing: &mut Listing,
) -> Result<Vec<Option<[f32; 2]>>> {
    let name = |name: &Value| name.as_str().map_or_else(|| name.to_string(), String::from);
    let mut names: Vec<_> = category.keypoints.iter().flatten().map(name).collect();
    if names.is_empty() {
        names.extend((0..numbers / 3).map(|point| point.to_string()));
    }
    ensure!(
        numbers == 3 * names.len(),
        "`keypoints` has {numbers} numbers, and not three for each of {} points",
        names.len()
    );
    if listing.point_names.is_empty() {
        listing.point_names.clone_from(&names);
    }
    if names == listing.point_names {
        return Ok(points.to_vec());
    }
    let place = |known: &String| names.iter().position(|name| name == known);
    let places = listing.point_names.iter().map(place).collect::<Option<Vec<_>>>();
    let places = places.filter(|places| places.len() == names.len()).with_context(|| {
        format!(
            "`{}` has other points than the objects before, and a model has one set",
            category.name
        )
    })?;
    Ok(places.into_iter().map(|place| points[place]).collect())
}
