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
    &["label", "labelname", "tag", "class", "classname", "classid", "category", "categoryid"];

/// Whole numbers under a name with one of these words may be the codes of classes.
pub const CLASS: &[&str] = &[
    "species",
    "target",
    "breed",
    "diagnosis",
    "grade",
    "type",
    "kind",
    "code",
    "label",
    "class",
    "category",
    "genus",
    "variety",
    "cluster",
    "taxon",
];

/// In a table with a row for each image and label, these say whether the label is on the image.
pub const PRESENCE: &[&str] = &[
    "confidence",
    "conf",
    "present",
    "presence",
    "ispresent",
    "positive",
    "verified",
    "value",
    "score",
    "target",
    "answer",
];

/// In a table with a row for each image and point, these say which point it is.
pub const POINT: &[&str] =
    &["point", "keypoint", "kp", "landmark", "bodypart", "part", "joint", "marker", "node"];

/// These go with the name of a point, and are 0 or false where it cannot be seen.
pub const VISIBILITY: &[&str] = &["v", "vis", "visible", "visibility", "isvisible"];

/// These may be the size of the image or its file, or of what it shows.
pub const SIZE: &[&str] =
    &["width", "height", "w", "h", "imgwidth", "imgheight", "channels", "filesize", "bytes"];

pub const SPLIT: &[&str] =
    &["isvalid", "isval", "isvalidation", "istrain", "istraining", "istrainingimage", "istest"];

/// These name a split in some tables and a target in others.
pub const PERHAPS_SPLIT: &[&str] =
    &["split", "set", "subset", "partition", "valid", "val", "validation", "training", "test"];

/// These name a group, with or without `id` after them.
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

/// What Label Studio adds to each row.
pub const EXPORTED: &[&str] =
    &["annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"];

/// Whole numbers under these names are amounts, and not the codes of classes.
pub const QUANTITY: &[&str] =
    &["count", "age", "price", "score", "value", "weight", "size", "angle", "amount", "year"];

/// Label Studio's column that says whose annotation a row is.
pub const ANNOTATOR: &str = "annotator";

/// Whether `name` is one of `words` with one of `additions` after or before it.
pub(super) fn is_word_with(name: &str, words: &[&str], additions: &[&str]) -> bool {
    let key = key(name);
    let mut rests = words.iter().flat_map(|word| [key.strip_prefix(word), key.strip_suffix(word)]);
    rests.any(|rest| rest.is_some_and(|rest| additions.contains(&rest)))
}

/// Strips what varies in writing a name: `Is Valid`, `is_valid` and `isValid` have one key.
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

/// The runs of letters in `name`, in lower case: `is` and `valid` for `isValid2`.
pub fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for (letter, before) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        let begins = !before.is_alphabetic() || (before.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphabetic() => {}
            Some(word) if !begins => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
    }
    words
}

pub fn is_usual(name: &str) -> bool {
    let key = key(name);
    [IMAGE, LABELS, LABEL, SPLIT, &["x", "x0", "x1"]]
        .iter()
        .any(|names| names.contains(&key.as_str()))
}
