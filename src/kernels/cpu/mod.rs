//! The tuned kernels for a CPU. `docs/architecture.md` has the plan of them.

mod adamw;
mod ahead;
mod convolution;
mod direct;
mod exchange;
mod filter;
mod isa;
mod lanes;
mod machine;
mod max_pool;
mod memory;
mod multiply;
mod norm;
mod planes;
mod share;
mod sink;
mod source;
mod transforms;
mod window;
mod winograd;

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};

pub use machine::Target;
pub static PACK: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);

use super::profile::{Pass, Profile};
use super::{
    Gradient, Gradients, Images, Kernels, Map, Parameter, Phase, Unit, Update, Upstream, host,
};
use convolution::Convolutions;
use filter::Direction;
use isa::Isa;
use memory::{Buffer, Pool};
use norm::Statistics;
use planes::{Planes, Row, Shape};
use sink::{Finish, Sink};
use source::{Affine, Source, Term};

pub struct Cpu<I> {
    isa: I,
    convolutions: Convolutions<I>,
    /// For activations and their gradients.
    pool: Pool,
    /// The batch that the pool's buffers were last sized for training on.
    trained_on: Option<Shape>,
    profile: Profile,
}

/// What a [`Map`] holds.
enum Activation<E> {
    Images(Shape, Buffer<Row<E>>),
    Features(Features<E>),
}

struct Features<E> {
    planes: Arc<Planes<E>>,
    /// The normalisation and ReLU, where they are left to the reader.
    pending: Option<Affine>,
    tape: Option<Tape<E>>,
}

/// What a unit's backward pass needs.
struct Tape<E> {
    input: Map,
    /// The convolution's result, before it was normalised.
    convolved: Arc<Planes<E>>,
    statistics: Statistics,
    relu: bool,
    skip: Option<Map>,
    /// The pool's choices, where the stem's weights learn.
    winners: Option<Planes<E>>,
}

/// What a [`Gradient`] holds. Unless it is a share, it has been through the ReLU, and comes with
/// the sums of [`Finish::Gradient`].
struct Flow<E> {
    planes: Arc<Planes<E>>,
    sums: Vec<[f64; 3]>,
}

impl<E: bytemuck::Pod + Send + Sync> Activation<E> {
    fn source(&self) -> Source<'_, E> {
        match self {
            Self::Images(shape, values) => Source::Images(*shape, bytemuck::cast_slice(values)),
            Self::Features(features) => Source::Map(features.term()),
        }
    }
}

impl<E: bytemuck::Pod + Send + Sync> Features<E> {
    fn of(map: &Map) -> Result<&Self> {
        match map.open() {
            Activation::Features(features) => Ok(features),
            Activation::Images(..) => anyhow::bail!("only a convolution can read the images"),
        }
    }

    fn term(&self) -> Term<'_, E> {
        Term {
            planes: &self.planes,
            affine: self.pending.as_ref(),
        }
    }

    fn tape(&self) -> Result<&Tape<E>> {
        self.tape
            .as_ref()
            .context("this map was not made for training")
    }

    /// How to complete this map's gradient.
    fn gradient(&self, shared: bool) -> Result<Finish<'_, E>> {
        let tape = self.tape()?;
        let own = if self.pending.is_some() {
            &self.planes
        } else {
            &tape.convolved
        };
        let skip = tape.skip.as_ref().map(Self::of).transpose()?;
        // A shortcut has no ReLU of its own, so it shares this map's gradient.
        let shortcut = skip.filter(|skip| skip.tape.as_ref().is_some_and(|tape| !tape.relu));
        Ok(Finish::Gradient {
            shared,
            gate: tape.relu.then(|| self.term()),
            normalised: (own, shortcut.map(|shortcut| &*shortcut.planes)),
        })
    }
}

impl<I: Isa> Cpu<I> {
    fn new(isa: I) -> Self {
        Self {
            isa,
            convolutions: Convolutions::new(isa),
            pool: Pool::default(),
            trained_on: None,
            profile: Profile::default(),
        }
    }
}

impl<I: Isa> Kernels for Cpu<I> {
    fn input(&mut self, images: Images, phase: Phase) -> Result<Map> {
        let shape = Shape {
            count: images.count,
            size: images.size,
            channels: 3,
        };
        anyhow::ensure!(
            images.count > 0 && images.pixels.len() == shape.pixels() * 3,
            "a batch's bytes do not match its shape"
        );
        self.convolutions.phase = phase;
        if phase != Phase::Infer && self.trained_on.replace(shape) != Some(shape) {
            self.pool.clear();
        }
        let values = exchange::normalise(self.isa, &self.pool, images.pixels);
        Ok(Map::new(Activation::Images(shape, values)))
    }

    fn forward(&mut self, unit: &Unit, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let (isa, phase) = (self.isa, self.convolutions.phase);
        let source = input.open::<Activation<I::Element>>().source();
        let added = skip.map(Features::of).transpose()?.map(Features::term);
        let size = unit.conv.output_size(source.shape().size);
        let shape = Shape {
            size,
            channels: unit.conv.outputs,
            ..source.shape()
        };
        let mut convolved = Planes::new(&self.pool, shape);
        let mut convolve = |finish| {
            let sink = Sink::new(&mut convolved, finish);
            self.profile.time(unit, Pass::Forward, shape.pixels(), || {
                self.convolutions
                    .convolve((unit, Direction::Forward), source, sink)
            })
        };

        let statistics = if phase != Phase::Infer {
            Statistics::of_batch(&unit.norm, &convolve(Finish::Measure)?, shape.pixels())?
        } else {
            Statistics::running(&unit.norm)?
        };
        let affine = statistics.affine(&unit.norm, unit.relu)?;
        if phase == Phase::Infer && !unit.pool {
            convolve(Finish::Activate(&affine, added))?;
            let planes = Arc::new(convolved);
            return Ok(Map::new(Activation::Features(Features {
                planes,
                pending: None,
                tape: None,
            })));
        } else if phase == Phase::Infer {
            convolve(Finish::Store)?;
        }

        let convolved = Arc::new(convolved);
        let (planes, pending, winners) = if unit.pool {
            let (pooled, winners) = self.profile.time(unit, Pass::Pool, 0, || {
                max_pool::forward(
                    isa,
                    &self.pool,
                    (&convolved, &affine),
                    phase == Phase::Unfrozen,
                )
            });
            (Arc::new(pooled), Some(affine), winners)
        } else if let Some(added) = added {
            let mut sum = Planes::new(&self.pool, shape);
            self.profile.time(unit, Pass::Add, 0, || {
                Source::Sum(&convolved, &affine, added).write_to(isa, &mut sum)
            });
            (Arc::new(sum), None, None)
        } else {
            (convolved.clone(), Some(affine), None)
        };
        let tape = (phase != Phase::Infer).then(|| Tape {
            input: input.clone(),
            convolved,
            statistics,
            relu: unit.relu,
            skip: skip.cloned(),
            winners,
        });
        Ok(Map::new(Activation::Features(Features {
            planes,
            pending,
            tape,
        })))
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        let map = Features::of(map)?.term();
        let Shape {
            count,
            size,
            channels,
        } = map.planes.shape;
        let values = exchange::export(self.isa, map);
        Ok(Tensor::from_vec(
            values,
            (count, size.height, size.width, channels),
            &Device::Cpu,
        )?)
    }

    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient> {
        let map = Features::<I::Element>::of(map)?;
        let mut planes = Planes::new(&self.pool, map.planes.shape);
        let sink = Sink::new(&mut planes, map.gradient(false)?);
        let sums = host::read(gradient, |values| exchange::import(self.isa, values, &sink))?;
        Ok(Gradient::new(Flow {
            planes: Arc::new(planes),
            sums,
        }))
    }

    fn backward(
        &mut self,
        unit: &mut Unit,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let tape = Features::<I::Element>::of(output)?.tape()?;
        let Flow { mut planes, sums } = gradient.open::<Flow<I::Element>>();
        let pixels = tape.convolved.shape.pixels();
        let mix = tape.statistics.backward(&mut unit.norm, &sums, pixels)?;
        let skip = tape.skip.is_some().then(|| {
            let sums = sums
                .iter()
                .map(|&[sum, _, shortcut]| [sum, shortcut, 0.0])
                .collect();
            Gradient::new(Flow {
                planes: planes.clone(),
                sums,
            })
        });
        if let Some(winners) = &tape.winners {
            let mut unpooled = Planes::new(&self.pool, tape.convolved.shape);
            self.profile.time(unit, Pass::Pool, 0, || {
                max_pool::backward(self.isa, &planes, winners, &mut unpooled)
            });
            planes = Arc::new(unpooled);
        }
        let source = Source::Mix([&tape.convolved, &planes], &mix);

        if self.convolutions.phase == Phase::Unfrozen {
            let input = tape.input.open::<Activation<I::Element>>().source();
            let out = self.profile.time(unit, Pass::WeightGradient, pixels, || {
                self.convolutions.weight_gradient(unit, input, source)
            })?;
            unit.weight.gradient = Some(out);
        }

        let (share, whole) = match upstream {
            Upstream::Nothing => return Ok(Gradients { input: None, skip }),
            Upstream::Share => (None, false),
            Upstream::Whole(share) => (share, true),
        };
        let input = Features::of(&tape.input)?;
        let finish = if whole {
            input.gradient(share.is_some())?
        } else {
            Finish::Store
        };
        let mut planes = match share {
            Some(share) => Arc::into_inner(share.open::<Flow<I::Element>>().planes)
                .context("a share of a gradient is still in use")?,
            None => Planes::new(&self.pool, input.planes.shape),
        };
        let sink = Sink::new(&mut planes, finish);
        let sums = self.profile.time(unit, Pass::DataGradient, pixels, || {
            self.convolutions
                .convolve((unit, Direction::Backward), source, sink)
        })?;
        let input = Some(Gradient::new(Flow {
            planes: Arc::new(planes),
            sums,
        }));
        Ok(Gradients { input, skip })
    }

    fn update(
        &mut self,
        parameter: &mut Parameter,
        moments: &[Tensor; 2],
        update: Update,
    ) -> Result<()> {
        parameter.revision += 1;
        adamw::update(self.isa, parameter, moments, update)
    }

    fn profile(&mut self) -> &mut Profile {
        &mut self.profile
    }

    fn peak(&self) -> Option<f64> {
        Some(multiply::peak(self.isa))
    }
}
