//! Commands that name the report's own model, ready to be pasted.

use maud::{Markup, html};

use super::content::Page;
use crate::shell::quoted;

/// `onecycle VERB --run RUN`, and then `words`, which must be quoted already.
pub fn with_model(page: &Page, verb: &str, words: &[&str]) -> Markup {
    line(page, verb, if page.has_run { "--run" } else { "--model" }, words)
}

pub fn train_again(page: &Page) -> Markup {
    line(page, "train", "--from", &[])
}

/// A flag with a value of the user's own, which would be taken for a flag if it began with a dash.
pub fn flag(name: &str, value: &str) -> String {
    format!("{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
}

/// The page holds no absolute path. `page.js` fills in that of the run if the page lies in it.
fn line(page: &Page, verb: &str, flag: &str, words: &[&str]) -> Markup {
    let path = if page.path.starts_with('-') { &format!("./{}", page.path) } else { &page.path };
    html! {
        .command {
            code {
                span { "onecycle" } " " span { (verb) } " " span { (flag) } " "
                span data-folder=[page.has_run.then_some(&page.title)] { (quoted(path)) }
                @for word in words { " " span { (word) } }
            }
        }
    }
}
