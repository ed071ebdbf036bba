use rand::seq::IndexedRandom;

use super::*;

const PHASES: [Phase; 3] = [Phase::Unfrozen, Phase::Frozen, Phase::Infer];

fn case(conv: [usize; 4], count: usize, [height, width]: [usize; 2]) -> Case {
    let [inputs, outputs, kernel, stride] = conv;
    Case {
        conv: Conv { inputs, outputs, kernel, stride },
        count,
        size: Size::new(height, width),
        pool: false,
        relu: false,
        pinned: false,
        phase: Phase::Unfrozen,
        seed: 0,
    }
}

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build().unwrap().install(work)
}

/// Checks each instruction set and precision that this machine has, and the formats in software.
fn assert_matches_reference(case: Case, threads: usize) {
    let mut all = Compute::all();
    let expected = case.run(&all.next().unwrap()).unwrap();
    on_threads(threads, move || {
        for compute in Compute::all().skip(1).filter(|compute| !compute.quantises()) {
            let found = case.run(&compute).unwrap();
            case.tolerance(&compute).assert(&found, &expected, format!("{compute}: {case:?}"));
        }
    });
}

#[test]
fn kernels_match_the_reference_on_random_shapes() {
    for seed in 0..72 {
        let mut draws = generator(seed, Purpose::Weights, [1, 0]);
        let mut pick = |choices: &[usize]| *choices.choose(&mut draws).unwrap();
        let channels = [5, 17, 64, 70, 129];
        let conv = [pick(&channels), pick(&channels), pick(&[1, 3, 3, 5]), pick(&[1, 2])];
        let size = [pick(&[5, 7, 8, 13]), pick(&[4, 6, 9, 16])];
        let case = Case {
            pool: pick(&[0, 0, 1]) == 1,
            relu: pick(&[0, 1]) == 1,
            phase: PHASES[pick(&[0, 0, 0, 1, 2])],
            pinned: seed % 4 == 3,
            seed,
            ..case(conv, pick(&[1, 2, 5]), size)
        };
        assert_matches_reference(case, pick(&[1, 2, 3, 8]));
    }
}

#[test]
fn kernels_match_the_reference_over_many_bands() {
    for (threads, case) in [
        // Enough tiles for Winograd in bf16 too, with ragged ones at both edges.
        (2, case([70, 65, 3, 1], 5, [23, 31])),
        (3, case([9, 130, 3, 1], 40, [8, 7])),
        (1, case([20, 64, 3, 1], 1, [11, 301])),
        (2, case([66, 20, 3, 2], 3, [31, 45])),
        (2, case([200, 70, 1, 1], 9, [15, 13])),
    ] {
        assert_matches_reference(case, threads);
        assert_matches_reference(Case { phase: Phase::Infer, relu: true, ..case }, threads);
    }
}

#[test]
fn convolutions_in_bytes_match_the_reference() -> Result<()> {
    // Bands of several lines that span images, lines longer than a band, and a ragged stride.
    for (threads, case) in [
        (2, case([128, 192, 1, 1], 7, [5, 9])),
        (1, case([192, 128, 1, 1], 1, [3, 131])),
        (3, case([128, 128, 1, 2], 2, [7, 11])),
    ] {
        let case = Case { phase: Phase::Infer, relu: true, ..case };
        let expected = case.run(&Compute::all().next().unwrap())?;
        for compute in Compute::all().filter(Compute::quantises) {
            let found = on_threads(threads, || case.run(&compute))?;
            case.tolerance(&compute).assert(&found, &expected, format!("{compute}: {case:?}"));
        }
    }
    Ok(())
}

#[test]
fn maps_of_one_row_or_one_pixel_work() {
    for size in [[1, 1], [1, 6], [3, 1], [2, 2]] {
        for conv in [[70, 9, 3, 1], [9, 70, 3, 2], [9, 9, 1, 2]] {
            assert_matches_reference(case(conv, 100, size), 2);
            let alone = Case { phase: Phase::Infer, pool: true, ..case(conv, 1, size) };
            assert_matches_reference(alone, 4);
        }
    }
}

#[test]
fn a_pass_repeats_bit_for_bit() {
    let case = Case { relu: true, pool: true, ..case([64, 70, 3, 1], 12, [12, 16]) };
    let compute = Compute::all().nth(1).unwrap();
    let [first, second] = [(); 2].map(|()| on_threads(3, || case.run(&compute).unwrap()));
    Tolerance::all(0.0).assert(&first, &second, &compute);
}

#[test]
fn a_transformers_kernels_match_the_reference() {
    // One token more than a block of queries, fewer than a tile, and enough for several spans.
    let shapes =
        [(128, 192, 3, [84, 140], 2), (64, 64, 1, [14, 14], 3), (64, 128, 5, [170, 115], 1)];
    for ((channels, hidden, count, [height, width], threads), seed) in shapes.into_iter().zip(0..) {
        for phase in PHASES {
            let case =
                BlockCase { channels, hidden, count, size: Size::new(height, width), phase, seed };
            let expected = case.run(&Compute::all().next().unwrap()).unwrap();
            on_threads(threads, || {
                for compute in Compute::all().skip(1) {
                    let found = case.run(&compute).unwrap();
                    case.tolerance(&compute).assert(
                        &found,
                        &expected,
                        format!("{compute}: {case:?}"),
                    );
                }
            });
        }
    }
}

#[test]
fn a_transformers_pass_repeats_bit_for_bit() {
    let size = Size::new(140, 126);
    let case =
        BlockCase { channels: 128, hidden: 256, count: 7, size, phase: Phase::Unfrozen, seed: 0 };
    let compute = Compute::all().nth(1).unwrap();
    let [first, second] = [(); 2].map(|()| on_threads(3, || case.run(&compute).unwrap()));
    Tolerance::all(0.0).assert(&first, &second, &compute);
}

#[test]
fn a_nan_fails_the_comparison() {
    let results =
        |value: f32| vec![(String::new(), Tensor::new(&[1.0, value], &Device::Cpu).unwrap())];
    let differences = Tolerance::all(1.0).compare(&results(f32::NAN), &results(1.0)).unwrap();
    assert!(!worst(differences).passes());
}

/// Each of `found` in turn is made a tenth too large, and must be the one that fails.
fn assert_catches_faults(tolerance: Tolerance, found: &Results, expected: &Results, on: &Compute) {
    tolerance.assert(found, expected, on);
    for index in 0..found.len() {
        let mut faulty = found.clone();
        faulty[index].1 = (&found[index].1 * 1.1).unwrap();
        let difference = worst(tolerance.compare(&faulty, expected).unwrap());
        assert!(!difference.passes(), "{on}: a fault in {} passes", found[index].0);
        assert_eq!(difference.tensor, found[index].0, "{on}");
    }
}

#[test]
fn a_result_that_is_a_tenth_too_large_fails_in_every_format() -> Result<()> {
    for phase in [Phase::Unfrozen, Phase::Infer] {
        let convolutions = Case { phase, ..case([64, 70, 3, 1], 4, [10, 14]) };
        let size = Size::new(42, 60);
        let block = BlockCase { channels: 128, hidden: 192, count: 3, size, phase, seed: 0 };
        let reference = Compute::all().next().unwrap();
        let of_convolutions = convolutions.run(&reference)?;
        let of_block = block.run(&reference)?;
        for compute in Compute::all().skip(1) {
            let found = convolutions.run(&compute)?;
            assert_catches_faults(
                convolutions.tolerance(&compute),
                &found,
                &of_convolutions,
                &compute,
            );
            assert_catches_faults(
                block.tolerance(&compute),
                &block.run(&compute)?,
                &of_block,
                &compute,
            );
        }
    }
    Ok(())
}

#[test]
fn the_references_gradients_match_finite_differences() -> Result<()> {
    let reference = Compute::all().next().unwrap();
    for (seed, conv, relu) in
        [(0, [3, 4, 3, 1], false), (1, [4, 3, 3, 2], true), (2, [3, 5, 1, 2], true)]
    {
        let case = Case { relu, pool: relu, seed, ..case(conv, 2, [5, 4]) };
        // The loss with one parameter moved along its own gradient, and that gradient's length.
        let moved = |layer: usize, index: usize, distance: f64| -> Result<(f64, f64)> {
            let mut draws = generator(seed, Purpose::Weights, [0, 0]);
            let mut layers = case.layers(&mut draws, &Device::Cpu)?;
            let inputs = || generator(seed, Purpose::Augment, [0, 0]);
            case.pass(&mut *reference.kernels(), &mut layers, &mut inputs())?;
            let parameter = layers[layer].parameters_mut().swap_remove(index);
            let length = f64::from(parameter.gradient()?.norm()?.to_scalar::<f32>()?);
            parameter.value = (&parameter.value + (parameter.gradient()? * (distance / length))?)?;
            let (output, slopes) =
                case.pass(&mut *reference.kernels(), &mut layers, &mut inputs())?;
            Ok(((output * slopes)?.sum_all()?.to_scalar::<f32>()?.into(), length))
        };
        for (layer, index) in (0..12).map(|i| (i / 3, i % 3)) {
            const STEP: f64 = 5e-4;
            let (above, length) = moved(layer, index, STEP)?;
            let (below, _) = moved(layer, index, -STEP)?;
            let slope = (above - below) / (2.0 * STEP);
            assert!(
                (slope - length).abs() < 0.03 * length + 0.05,
                "{case:?}: layer {layer}, parameter {index}: {slope} against {length}"
            );
        }
    }
    Ok(())
}

#[test]
fn adamw_gives_fastais_values() -> Result<()> {
    let scalar = |value: f32| Tensor::new(&[value], &Device::Cpu);
    for compute in Compute::all() {
        let mut weight = Parameter::new(String::new(), Role::Matrix, scalar(1.0)?);
        let moments = [scalar(0.0)?, scalar(0.0)?];
        for (step, beta1, gradient, expected) in
            [(1, 0.95, 0.5, 0.899002), (2, 0.85, -0.25, 0.912939)]
        {
            weight.gradient = Some(scalar(gradient)?);
            let update =
                Update { rate: 0.1, weight_decay: 0.01, beta1, beta2: 0.99, epsilon: 1e-5, step };
            compute.kernels().update(&mut [(&mut weight, &moments)], &Update::table(&[update])?)?;
            let found = weight.value.to_vec1::<f32>()?[0];
            assert!((found - expected).abs() < 2e-6, "{compute}: {found}");
        }
    }
    Ok(())
}

#[test]
fn only_the_first_of_a_tie_takes_the_gradient_of_the_maximum() -> Result<()> {
    for kernels in Compute::all().map(|compute| compute.kernels()) {
        let map = Tensor::new(&[[[[1f32, 7.], [5., 7.], [5., -3.], [1., 1.]]]], &Device::Cpu)?;
        let pooled = kernels.concat_pool(&map)?;
        assert_eq!(pooled.to_vec2::<f32>()?, [[5., 7., 3., 3.]]);
        let gradient = Tensor::new(&[[10f32, 20., 4., 8.]], &Device::Cpu)?;
        let found = kernels.concat_pool_gradient(map, &pooled, &gradient)?.flatten_to(2)?;
        assert_eq!(found.to_vec2::<f32>()?, [[1., 22.], [11., 2.], [1., 2.], [1., 2.]]);
    }
    Ok(())
}
