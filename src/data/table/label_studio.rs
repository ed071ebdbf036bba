//! Label Studio's exports. Its CSV has a row for each annotation and a column for each control of
//! the labelling page, whose cells may hold JSON. Its full JSON is brought to the same shape.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::header::ANNOTATOR;
use super::{Table, long};

/// One JSON object of a file of records.
pub type Record = Map<String, Value>;

/// The column that is blank for a task that nobody has annotated.
pub const ANNOTATION_ID: &str = "annotation_id";

const KEY_POINTS: &str = "keypointlabels";

/// A record for each annotation of a task. Any other record is left as it is.
pub fn flattened(mut task: Record) -> Vec<Record> {
    let list = ["annotations", "completions"].into_iter().find(|&key| task.contains_key(key));
    let (Some(list), Some(Value::Object(data))) = (list, task.get("data").cloned()) else {
        return vec![task];
    };
    let mut annotations = match task.remove(list) {
        Some(Value::Array(annotations)) => annotations,
        _ => Vec::new(),
    };
    annotations.retain(|annotation| annotation["was_cancelled"] != true);
    let record = |id: Value, results: &Value| {
        let mut record = data.clone();
        record.insert(ANNOTATOR.into(), id.clone());
        record.insert(ANNOTATION_ID.into(), id);
        record.extend(controls(results));
        record
    };
    if annotations.is_empty() {
        return vec![record(Value::Null, &Value::Null)];
    }
    (annotations.iter().zip(1..)).map(|(it, id)| record(id.into(), &it["result"])).collect()
}

/// The cell of each control among an annotation's `results`.
fn controls(results: &Value) -> Record {
    let mut regions = Record::new();
    for result in results.as_array().into_iter().flatten() {
        let (Some(name), Some(value)) = (result["from_name"].as_str(), result["value"].as_object())
        else {
            continue;
        };
        let size = ["original_width", "original_height"].into_iter();
        let size = size.filter_map(|key| Some((key.to_owned(), result.get(key)?.clone())));
        if let Value::Array(list) = regions.entry(name).or_insert(Value::Array(Vec::new())) {
            list.push(value.clone().into_iter().chain(size).collect());
        }
    }
    for cell in regions.values_mut() {
        let is_lone = cell.get(1).is_none() && cell.pointer("/0/choices/1").is_none();
        let plain =
            ["/0/choices/0", "/0/number", "/0/rating"].iter().find_map(|at| cell.pointer(at));
        if let Some(plain) = plain.filter(|_| is_lone) {
            *cell = plain.clone();
        }
    }
    regions
}

/// The labels in a cell of JSON: a list of them, `{"choices": [...]}`, or a list of regions.
pub fn labels(cell: &Value) -> Vec<String> {
    match cell {
        Value::Null => Vec::new(),
        Value::String(label) => vec![label.clone()],
        Value::Array(list) => list.iter().flat_map(labels).collect(),
        Value::Object(region) => (region.iter())
            .flat_map(|(key, value)| match (key.as_str(), value) {
                ("taxonomy", Value::Array(paths)) => {
                    paths.iter().map(|path| labels(path).join("/")).collect()
                }
                ("choices" | "label" | "category" | "categories", _) => labels(value),
                (key, _) if key.ends_with("labels") => labels(value),
                _ => Vec::new(),
            })
            .collect(),
        other => vec![other.to_string()],
    }
}

/// `x` and `y` are percentages of the image's size.
#[derive(Deserialize)]
struct KeyPoint {
    x: f64,
    y: f64,
    original_width: f64,
    original_height: f64,
    keypointlabels: [String; 1],
}

/// Replaces each column of key points by an x and a y column for each of their names, in pixels.
pub fn unfold_points(table: &mut Table) -> Result<()> {
    for column in (0..table.names.len()).rev() {
        if !table.mostly(column, |cell| cell.starts_with("[{") && cell.contains(KEY_POINTS)) {
            continue;
        }
        let mut points = long::Points::new(&["x", "y"], table.rows.len());
        for (index, row) in table.rows.iter().enumerate() {
            let origin = table.origin_of(row);
            let name = &table.names[column];
            let cell = Some(row.cell(column)).filter(|cell| !cell.is_empty()).unwrap_or("[]");
            let marks: Vec<KeyPoint> = serde_json::from_str(cell)
                .with_context(|| format!("{origin}: cannot read the key points in `{name}`"))?;
            for KeyPoint { x, y, original_width, original_height, keypointlabels: [point] } in marks
            {
                // The exponent keeps a number from being read as a group of thousands.
                let pixels =
                    [x * original_width, y * original_height].map(|it| format!("{:e}", it / 100.0));
                ensure!(
                    points.place(index, &point, pixels.into()),
                    "{origin}: `{point}` is marked twice on one image, which has room for one of each point"
                );
            }
        }
        points.replace(table, &[column])?;
    }
    Ok(())
}
