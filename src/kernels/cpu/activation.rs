//! What the CPU's maps and gradients hold.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::memory::Buffer;
use super::norm::Statistics;
use super::planes::{Element, Planes, Row, Shape};
use super::sink::{Finish, Totals};
use super::source::{Affine, Source, Term};
use crate::kernels::Map;

/// What a [`Map`] holds.
pub enum Activation<E> {
    Images(Shape, Buffer<Row<E>>),
    Maps(FeatureMaps<E>),
}

pub struct FeatureMaps<E> {
    pub planes: Arc<Planes<E>>,
    /// The BatchNorm and ReLU that a reader of `planes` must still apply.
    pub pending: Option<Affine>,
    pub tape: Option<Tape<E>>,
}

/// What a layer's backward pass needs.
pub struct Tape<E> {
    pub input: Map,
    /// The convolution's result, before it was normalised.
    pub convolved: Arc<Planes<E>>,
    pub statistics: Statistics,
    pub relu: bool,
    pub skip: Option<Map>,
    /// The tap that won each window of the max pool. It is kept only if the stem's weights learn.
    pub winners: Option<Planes<E>>,
}

/// What a [`crate::kernels::Gradient`] holds. Unless it is a share, it has been through the ReLU,
/// and comes with the sums of [`Finish::Gradient`].
pub struct MapGradient<E> {
    pub planes: Arc<Planes<E>>,
    pub sums: Totals,
}

impl<E: Element> Activation<E> {
    pub fn source(&self) -> Source<'_, E> {
        match self {
            Self::Images(shape, values) => Source::Images(*shape, bytemuck::cast_slice(values)),
            Self::Maps(maps) => Source::Map(maps.term()),
        }
    }
}

impl<E: Element> FeatureMaps<E> {
    pub fn of(map: &Map) -> Result<&Self> {
        match map.open() {
            Activation::Maps(maps) => Ok(maps),
            Activation::Images(..) => anyhow::bail!("only a convolution can read the images"),
        }
    }

    pub fn into_map(self) -> Map {
        Map::new(Activation::Maps(self))
    }

    pub fn term(&self) -> Term<'_, E> {
        Term { planes: &self.planes, affine: self.pending.as_ref() }
    }

    pub fn tape(&self) -> Result<&Tape<E>> {
        self.tape.as_ref().context("this map was not made for training")
    }

    /// Says how a [`Sink`](super::sink::Sink) completes this map's gradient. If it is `shared`, the
    /// target already holds another reader's share.
    pub fn gradient(&self, shared: bool) -> Result<Finish<'_, E>> {
        let tape = self.tape()?;
        let normalised = if self.pending.is_some() { &self.planes } else { &tape.convolved };
        let skip = tape.skip.as_ref().map(Self::of).transpose()?;
        // A shortcut has no ReLU of its own, so it shares this map's gradient.
        let shortcut = skip.filter(|skip| skip.tape.as_ref().is_some_and(|tape| !tape.relu));
        Ok(Finish::Gradient {
            shared,
            gate: tape.relu.then(|| self.term()),
            normalised,
            shortcut: shortcut.map(|shortcut| &*shortcut.planes),
        })
    }
}
