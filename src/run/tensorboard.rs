//! TensorBoard's event file: checksummed records, each an `Event` of its `event.proto`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;

/// One point of a curve.
pub struct Scalar {
    pub tag: String,
    pub step: u64,
    /// The time is in seconds since 1970.
    pub time: f64,
    pub value: f64,
}

/// Makes the file hold `scalars` and no others.
///
/// It is rewritten in place, since a running TensorBoard keeps it open and would not notice a
/// replacement. That reader goes on from where it stood, so earlier scalars must keep their tags,
/// steps and order. A write that is cut short loses only the last records, until the next one.
pub fn save(path: &Path, scalars: impl IntoIterator<Item = Scalar>) -> Result<()> {
    let mut scalars = scalars.into_iter().peekable();
    let header = Event {
        wall_time: scalars.peek().map_or(0.0, |first| first.time),
        file_version: Some("brain.Event:2".into()),
        ..Event::default()
    };
    let bytes: Vec<_> =
        [header].into_iter().chain(scalars.map(Event::from)).flat_map(record).collect();
    let attempt = || {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

fn record(event: Event) -> Vec<u8> {
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

/// CRC-32C, masked as TFRecord asks.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

// Floats are `required`, so that a 0 is written too and no record's length depends on them.

#[derive(Message)]
struct Event {
    #[prost(double, required, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, required, tag = "2")]
    simple_value: f32,
}

impl From<Scalar> for Event {
    fn from(Scalar { tag, step, time, value }: Scalar) -> Self {
        let summary = Summary { value: vec![Value { tag, simple_value: value as f32 }] };
        Self { wall_time: time, step, file_version: None, summary: Some(summary) }
    }
}
