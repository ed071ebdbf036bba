//! The words of machine learning that the page uses, and what each means.

use maud::{Markup, Render, html};

use super::section::Section;
use crate::data::TaskKind;

/// It is rendered as a link to its meaning.
#[derive(Clone, Copy)]
pub enum Word {
    Validation,
    CrossValidated,
    Baseline,
    Likely,
    Threshold,
    F1,
    TypicalError,
    Confidence,
    Loss,
    HeatMap,
    Weights,
    BodyAndHead,
    Epoch,
    Probe,
    Frozen,
    Unfrozen,
    LearningRate,
}

impl Word {
    /// The word and its meaning.
    fn entry(self) -> (&'static str, &'static str) {
        match self {
            Self::Validation => (
                "validation images",
                "Labelled images that are kept out of training, so that they can test the model.",
            ),
            Self::CrossValidated => (
                "cross-validated",
                "The images are dealt into a few parts, called folds. Each part is scored by a \
                 model or a threshold that was made from the other parts.",
            ),
            Self::Baseline => (
                "baseline",
                "What can be scored without looking at the image. A useful model is well ahead.",
            ),
            Self::Likely => (
                "likely",
                "A 95% confidence interval. It allows for the luck of which images were scored, \
                 but not for images of another kind.",
            ),
            Self::Threshold => {
                ("threshold", "The probability above which the model gives a label.")
            }
            Self::F1 => (
                "F1",
                "A score from 0 to 100% that falls with each image that is missed and with each \
                 false alarm. It is the harmonic mean of precision and recall.",
            ),
            Self::TypicalError => (
                "typical error",
                "The root of the mean squared error (RMSE), in the value's own unit. Large errors \
                 weigh more in it than small ones, so most predictions are closer than this.",
            ),
            Self::Confidence => {
                ("confidence", "How sure the model is that it has found a point, from 0 to 100%.")
            }
            Self::Loss => (
                "loss",
                "The measure of error that training drives down. It is highest for an answer that \
                 is sure and wrong. Its size means little, but lower is better.",
            ),
            Self::HeatMap => (
                "heat map",
                "It is brightest over the parts of an image that counted most for the answer. If \
                 it keeps lighting up a ruler or a caption, the model has learnt a shortcut.",
            ),
            Self::Weights => ("weights", "The numbers in the network that training changes."),
            Self::BodyAndHead => (
                "body and head",
                "The body is the large part of the network, which has usually learnt to see from \
                 millions of other images. The head is the small new part that gives your answers.",
            ),
            Self::Epoch => (
                "epoch",
                "One pass of training over the training images, or several if they are few. A \
                 stage is a series of epochs with the same settings.",
            ),
            Self::Probe => (
                "probe",
                "A quick stage that fits the head to what the body already sees. It counts as one \
                 epoch.",
            ),
            Self::Frozen => {
                ("frozen", "A stage in which the head learns, and the body hardly does.")
            }
            Self::Unfrozen => {
                ("unfrozen", "A stage in which the body, or its last part, learns with the head.")
            }
            Self::LearningRate => {
                ("learning rate", "How far each step of training moves the weights.")
            }
        }
    }

    fn id(self) -> String {
        format!("word-{}", self.entry().0.replace(' ', "-"))
    }
}

impl Render for Word {
    fn render(&self) -> Markup {
        let (word, meaning) = self.entry();
        html! { a.word href={ "#" (self.id()) } title=(meaning) { (word) } }
    }
}

pub fn section(kind: TaskKind, has_history: bool) -> Section {
    use Word::*;
    let mut words = vec![Validation, CrossValidated, Baseline, Likely, Loss, HeatMap];
    words.extend(match kind {
        TaskKind::MultiLabel | TaskKind::SingleLabel => &[Threshold, F1][..],
        TaskKind::Points => &[Confidence],
        TaskKind::Values => &[TypicalError],
    });
    if has_history {
        words.extend([Weights, BodyAndHead, Epoch, Probe, Frozen, Unfrozen, LearningRate]);
    }
    words.sort_by_key(|word| word.entry().0.to_lowercase());
    let body = html! {
        dl.words {
            @for word in words {
                @let (term, meaning) = word.entry();
                div #(word.id()) { dt { (term) } dd { (meaning) } }
            }
        }
    };
    Section { id: "words", title: "Words", body }
}
