//! `predict --draw`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use image::codecs::jpeg::JpegEncoder;
use onecycle::data::{Range, Size, View, thumbnail};
use onecycle::report::grid::{self, Cell};
use onecycle::run::{Content, Outbox};
use onecycle::train::Answer;
use rayon::prelude::*;

/// A larger image is shrunk to this, at which dots and captions are still easy to see.
const LONGEST_SIDE: usize = 1024;
const QUALITY: u8 = 90;

pub struct Drawer {
    outbox: Outbox,
    /// The model's, so that a deep image looks as it did to the model.
    range: Option<Range>,
}

impl Drawer {
    pub fn new(folder: &Path, range: Option<Range>) -> Result<Self> {
        Ok(Self { outbox: Outbox::open(folder)?, range })
    }

    pub fn folder(&self) -> &Path {
        self.outbox.folder()
    }

    pub fn draw(&mut self, answers: &[(PathBuf, Answer)]) -> Result<()> {
        let jpeg = |(path, answer): &(PathBuf, Answer)| {
            self.jpeg(path, answer).with_context(|| format!("cannot draw {}", path.display()))
        };
        let drawings: Vec<_> = answers.par_iter().map(jpeg).collect::<Result<_>>()?;
        answers.iter().zip(drawings).try_for_each(|((path, _), jpeg)| {
            let name = Path::new(path.file_name().unwrap_or_default()).with_extension("jpg");
            self.outbox.add(&name, path, Content::Bytes(&jpeg))
        })
    }

    fn jpeg(&self, path: &Path, answer: &Answer) -> Result<Vec<u8>> {
        let (info, picture) = thumbnail(path, LONGEST_SIDE, self.range)?;
        let drawing = grid::draw_alone(&Cell {
            pixels: &picture,
            size: Size::new(picture.height() as usize, picture.width() as usize),
            caption: caption(answer),
            targets: Vec::new(),
            predictions: answer.prediction.marks(&View::whole(info.size())),
        })?;
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, QUALITY).encode_image(&drawing)?;
        Ok(jpeg)
    }
}

/// Labels come with their probabilities. Points have no caption, so that the drawing has the
/// image's own shape.
fn caption(Answer { prediction, novelty, .. }: &Answer) -> Vec<String> {
    if !prediction.points().is_empty() {
        return Vec::new();
    }
    let chosen = (prediction.probabilities().iter())
        .filter(|(label, _)| prediction.chosen().contains(label))
        .map(|(label, probability)| format!("{label} {probability:.2}"));
    let chosen = Vec::from_iter(chosen).join(", ");
    let mut lines = vec![if chosen.is_empty() { prediction.caption() } else { chosen }];
    lines.extend(novelty.iter().filter(|it| it.unfamiliar).map(|_| "unfamiliar".into()));
    lines
}
