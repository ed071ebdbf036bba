//! `onecycle report`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::destination::Destination;
use super::{Context, ModelArgs, output};

/// Write a run's report.html again, or a report on other data
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle report
  onecycle report --run runs/pets-1 --data test-photos/ --out test.html")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The file to write [default: report.html in the run's folder, or report-NAME.html for other data]
    #[arg(long, value_name = "FILE.html")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let page = |out: &Path| {
        let is_short = out.extension().is_some_and(|end| end == "htm");
        Destination::new(out, if is_short { "report.htm" } else { "report.html" })
    };
    let page = args.out.as_deref().map(page).transpose()?;
    let trained = args.model.open(context)?;
    let out = page.as_ref().map(Destination::prepare).transpose()?;
    let path = trained.report(out, context.hardware, &context.terminal)?;
    let path = path.display().to_string();
    if context.json { output::json(&json!({ "report": path })) } else { output::line(path) }
}
