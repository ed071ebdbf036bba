//! Half of a block, in both directions. Each span of tokens goes through all of it while it is in
//! the cache.

use anyhow::Result;
use rayon::prelude::*;

use super::layer_norm::ScaleShift;
use super::linear::{GradientSums, Weights};
use super::matrix::Matrix;
use super::stream::{Stream, add};
use super::{attention, gelu};
use crate::kernels::cpu::filter::Direction;
use crate::kernels::cpu::isa::Isa;
use crate::kernels::cpu::memory::Pool;
use crate::kernels::cpu::multiply::TILE;
use crate::kernels::{Branch, Mixer, Phase};

/// What the backward pass needs of a span.
pub struct Kept<E> {
    expanded: Matrix<E>,
    /// The attention's output. GELU's is worked out again.
    attended: Option<Matrix<E>>,
}

/// What the forward pass left for the backward pass.
pub struct Saved<'a, E> {
    pub input: &'a Stream<E>,
    /// There is one for each span.
    pub kept: &'a [Kept<E>],
}

/// The rows of the stream that are taken together.
fn span<E>(branch: &Branch, stream: &Stream<E>, phase: Phase) -> usize {
    let tokens = match (branch.mixer, phase) {
        (Mixer::Attention, _) => stream.tokens,
        // The hidden layer of this many tokens fits the second-level cache.
        (Mixer::Gelu, Phase::Infer) => 16 * TILE,
        // Each span reads and writes all sums of the weights' gradient, so it has to be longer.
        (Mixer::Gelu, _) => 48 * TILE,
    };
    tokens * stream.planes
}

/// The output, and when training what each span keeps.
type Forward<E> = (Stream<E>, Vec<Kept<E>>);

pub fn forward<I: Isa, M: Isa<Simd = I::Simd>>(
    isa: I,
    pool: &Pool,
    weights: &mut Weights<M>,
    branch: &Branch,
    input: &Stream<I::Element>,
    phase: Phase,
) -> Result<Forward<I::Element>> {
    let layers = [(&branch.expand, None), (&branch.project, Some(&branch.gain))];
    let [expand, project] = weights.get(layers, Direction::Forward)?;
    let norm = ScaleShift::of(&branch.norm)?;
    let tape = (phase != Phase::Infer).then_some(pool);
    let length = span(branch, input, phase);
    let mut output = input.like(pool);
    let spans = output.rows.par_chunks_mut(length).zip(input.rows.par_chunks(length));
    let kept = spans.filter_map(|(out, tokens)| {
        let normalised = norm.forward(isa, tokens);
        if branch.mixer == Mixer::Gelu && tape.is_none() {
            let hidden = expand.apply_and::<_, true>(isa, &normalised, None);
            add(isa, isa, tokens, &project.apply(isa, &hidden, None), out);
            return None;
        }
        let expanded = expand.apply(isa, &normalised, tape);
        let mut attended = None;
        let update = match branch.mixer {
            Mixer::Attention => {
                project.apply(isa, attended.insert(attention::forward(isa, &expanded, tape)), None)
            }
            Mixer::Gelu => project.apply(isa, &gelu::forward(isa, &expanded), None),
        };
        add(isa, isa, tokens, &update, out);
        tape.map(|_| Kept { expanded, attended })
    });
    let kept = kept.collect();
    Ok((output, kept))
}

/// Turns the output's `gradient` into the input's, and sets those of the parameters that learn.
pub fn backward<I: Isa>(
    isa: I,
    pool: &Pool,
    weights: &mut Weights<I::Multiplier>,
    branch: &mut Branch,
    Saved { input, kept }: Saved<I::Element>,
    gradient: &mut Stream<I::Element>,
    phase: Phase,
) -> Result<()> {
    let layers = [(&branch.expand, None), (&branch.project, Some(&branch.gain))];
    let [expand, project] = weights.get(layers, Direction::Backward)?;
    let norm = ScaleShift::of(&branch.norm)?;
    let length = span(branch, input, phase);
    let runs = gradient.runs(length).into_par_iter().with_max_len(1).map(|(spans, gradient)| {
        let mut of_norm = norm.zeros_like();
        let mut of_layers =
            (phase == Phase::Unfrozen).then(|| layers.map(|(it, _)| GradientSums::new(pool, it)));
        for (span, gradient) in spans.zip(gradient.chunks_mut(length)) {
            let tokens = &input.rows[span * length..][..gradient.len()];
            let Kept { expanded, attended } = &kept[span];
            let of_update = Matrix::gather(gradient, input.planes);
            let mut of_mixed = project.apply(isa, &of_update, None);
            let hidden;
            let (mixed, of_expanded) = match attended {
                Some(attended) => (attended, attention::backward(isa, expanded, &of_mixed)),
                None => {
                    hidden = gelu::backward(isa, expanded, &mut of_mixed);
                    (&hidden, of_mixed)
                }
            };
            if let Some([of_expand, of_project]) = &mut of_layers {
                of_project.add(isa, mixed, &of_update);
                of_expand.add(isa, &norm.forward(isa, tokens), &of_expanded);
            }
            norm.backward(
                isa,
                tokens,
                &expand.apply(isa, &of_expanded, None),
                gradient,
                &mut of_norm,
            );
        }
        (of_norm, of_layers)
    });
    let (of_norm, of_layers): (Vec<_>, Vec<_>) = runs.unzip();
    ScaleShift::finish(&Vec::from_iter(&of_norm), &mut branch.norm)?;
    if phase == Phase::Unfrozen {
        let sums =
            |layer: usize| Vec::from_iter(of_layers.iter().flatten().map(|sums| &sums[layer]));
        GradientSums::finish(isa, &sums(0), &mut branch.expand, None)?;
        GradientSums::finish(isa, &sums(1), &mut branch.project, Some(&mut branch.gain))?;
    }
    Ok(())
}
