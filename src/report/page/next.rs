//! What to do next.

use maud::{Markup, html};

use super::command;
use super::content::Page;
use crate::format::counted;
use crate::model::Arch;

/// `doubts` is how many labels are likely to be wrong.
pub fn steps(page: &Page, doubts: usize) -> Markup {
    let predict = |words| command::with_model(page, "predict", words);
    let is_reliable = page.scores.verdicts.is_empty();
    let can_grow = matches!(page.arch, Arch::Dinov2Small | Arch::Resnet18);
    html! {
        ol.steps {
            @if is_reliable {
                li {
                    "If that is good enough, use the model on new images:"
                    (predict(&["NEW_IMAGES", "--out predictions.csv"]))
                }
            } @else {
                li {
                    "Look for wrong labels and poor pictures among " a href="#images" { "the worst images" } "."
                }
            }
            @if doubts > 0 {
                li { "Check " a href="#suspects" { (counted(doubts, "label")) " that may be wrong" } "." }
            }
            li {
                "To improve the model, label the new images that would teach it most:"
                (predict(&["NEW_IMAGES", "--doubtful 20"]))
            }
            @if page.has_run {
                li {
                    "Add them to your data and train again"
                    @if can_grow { ", with " code { "--preset best" } " for a larger, slower network" }
                    ":"
                    (command::train_again(page))
                }
            }
            @if !is_reliable {
                li {
                    "If you use it before then, check its answers by eye:"
                    (predict(&["NEW_IMAGES", "--draw answers"]))
                }
            }
        }
        p.quiet {
            "Put your own folder in place of NEW_IMAGES."
            span.whence { " Run the commands from the folder that holds " code { (page.path) } "." }
        }
    }
}
