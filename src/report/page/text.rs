//! The user's own names, and sentences made from messages.

use maud::{Markup, html};

/// A name that may wrap after an underscore or a slash, so that no word of it has to be broken.
pub fn name(text: &str) -> Markup {
    wrapping(text, &['_', '/', '\\'])
}

/// A file's name may also wrap after a dot.
pub fn file(text: &str) -> Markup {
    wrapping(text, &['_', '/', '\\', '.'])
}

fn wrapping(text: &str, after: &[char]) -> Markup {
    html! {
        @for (index, part) in text.split_inclusive(after).enumerate() {
            @if index > 0 { wbr; }
            (part)
        }
    }
}

/// A name within a sentence. It is isolated, since it may be written from right to left.
pub fn mention(text: &str) -> Markup {
    html! { bdi.name { (name(text)) } }
}

/// A message of the library with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(['.']).collect()
}
