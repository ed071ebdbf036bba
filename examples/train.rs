//! Trains from Rust, and predicts with the result.
//!
//! ```sh
//! cargo run --release --example train
//! ```
//!
//! Like the `demo` config that it starts from, it draws its pictures into `demo-data/`, downloads
//! pretrained weights once, and leaves a run under `runs/`.

use std::path::Path;

use anyhow::Result;
use onecycle::data::image_files;
use onecycle::experiment::{DEMO_FOLDER, Experiment, Request, Training};
use onecycle::kernels::Compute;
use onecycle::progress::Progress;
use onecycle::run::{Hardware, Run};
use onecycle::train::{Event, ModelFile, Observer, Predictor};

/// The library never prints. It tells one of these.
struct Printer;

impl Progress for Printer {
    fn note(&self, message: &str) {
        eprintln!("{message}");
    }
}

impl Observer for Printer {
    fn progress(&self) -> &dyn Progress {
        self
    }

    fn event(&self, event: Event) {
        if let Event::Epoch(epoch) = event {
            println!("{} stage: validation loss {:.4}", epoch.phase, epoch.valid_loss());
        }
    }
}

fn main() -> Result<()> {
    // The same as `--config demo --set images.size=64`.
    let request = Request {
        config: Some("demo".into()),
        data: None,
        overrides: vec!["images.size=64".parse()?],
    };
    let hardware = Hardware::default();
    let training = Training::start(Experiment::load(&request, &Printer)?, None, hardware)?;
    let run = Run::open(training.folder())?;
    for (name, value) in training.run(&Printer)?.summary.metrics.iter() {
        println!("{name}: {value:.4}");
    }

    let file = ModelFile::open(&run.model())?;
    let mut predictor = Predictor::new(&file, &Compute::new(hardware.options())?, false)?;
    let paths: Vec<_> = image_files(Path::new(DEMO_FOLDER)).take(3).collect::<Result<_>>()?;
    for (path, prediction) in paths.iter().zip(predictor.predict(&paths)?) {
        println!("{}: {}", path.display(), prediction?.caption());
    }
    Ok(())
}
