//! What columns are usually called. The lists hold keys, likeliest first.

use unicode_normalization::UnicodeNormalization;

pub const IMAGE: &[&str] = &[
    "fname",
    "filename",
    "file",
    "filepath",
    "path",
    "image",
    "imagename",
    "imagefile",
    "imagepath",
    "imageid",
    "img",
    "imgname",
    "imgpath",
    "photo",
    "picture",
    "idcode",
    "id",
    "name",
];

/// Names that promise several labels in a cell.
pub const LABELS: &[&str] = &["labels", "tags", "classes", "categories"];

pub const LABEL: &[&str] =
    &["label", "tag", "class", "classname", "classid", "category", "categoryid"];

pub const SPLIT: &[&str] = &["isvalid", "isval", "isvalidation"];

/// These name a split in some tables and a target in others.
pub const PERHAPS_SPLIT: &[&str] =
    &["split", "set", "subset", "partition", "valid", "val", "validation"];

/// With or without `id` after it.
pub const PLAIN_GROUP: &[&str] = &["group", "person", "patient", "subject", "video"];

/// Whom or what an image is of. These name a group alone, with an [`IDENTIFIER`] or with `name`.
pub const SUBJECT: &[&str] = &[
    "person",
    "patient",
    "subject",
    "subj",
    "participant",
    "individual",
    "donor",
    "volunteer",
    "video",
    "clip",
    "recording",
];

/// These name a group only with an [`IDENTIFIER`], since a `lesion` or an `animal` may be a class.
pub const OCCASION: &[&str] = &[
    "group",
    "case",
    "study",
    "lesion",
    "exam",
    "series",
    "scan",
    "visit",
    "session",
    "encounter",
    "accession",
    "slide",
    "specimen",
    "sequence",
    "seq",
    "track",
    "animal",
    "user",
    "pat",
    "sub",
];

pub const IDENTIFIER: &[&str] =
    &["id", "uid", "uuid", "instanceuid", "identifier", "no", "nr", "num", "number", "code"];

/// Columns that number the rows. pandas reads an index without a name as `Unnamed: 0`.
pub const INDEX: &[&str] =
    &["index", "unnamed0", "unnamed01", "level0", "id", "imageid", "fold", "kfold"];

/// Columns about the row or the file, unless they hold 0 and 1: a date is also a fruit.
pub const REMARKS: &[&str] = &[
    "note",
    "notes",
    "comment",
    "comments",
    "remarks",
    "url",
    "license",
    "date",
    "timestamp",
    "row",
    "imagewidth",
    "imageheight",
    "predictedby",
];

/// Whole numbers under these names are amounts, and not the codes of classes.
pub const QUANTITY: &[&str] =
    &["count", "age", "price", "score", "value", "weight", "size", "angle", "amount"];

/// `name` without what varies in writing it: `Is Valid`, `is_valid` and `isValid` have one key.
pub fn key(name: &str) -> String {
    // Normalising is slow, and changes nothing in ASCII.
    if name.is_ascii() {
        return name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .map(|c| c.to_ascii_lowercase())
            .collect();
    }
    name.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_usual(name: &str) -> bool {
    let key = key(name);
    [IMAGE, LABELS, LABEL, SPLIT, &["x", "x0", "x1"]]
        .iter()
        .any(|names| names.contains(&key.as_str()))
}
