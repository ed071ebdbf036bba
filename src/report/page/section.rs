//! A part of the page with a heading of its own.

use maud::Markup;

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

/// What a closer look at the mistakes of one kind of task gives.
pub struct Findings {
    pub sections: Vec<Section>,
    /// The model's weakest spot, in a sentence or two for the first screen.
    pub weakest: Markup,
}
