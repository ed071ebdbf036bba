//! `--device cuda`. The tests that need a GPU are ignored unless asked for.

use crate::sandbox::Sandbox;

#[test]
fn without_a_gpu_cuda_is_refused_with_the_next_step_and_auto_takes_the_cpu() {
    let sandbox = Sandbox::with_colours(16);
    sandbox.fails("train --config colours.toml --device cuda --out run", &["--device cpu"]);
    assert!(!sandbox.path("run").exists());
    sandbox.ok("bench --arch resnet18 --size 8 --phase infer --batch-size 1").says(&["on cpu"]);
}

#[cfg(feature = "cuda")]
mod on_a_gpu {
    use std::fs;
    use std::process::Command;

    use serde_json::Value;

    use crate::fixtures::TINY;
    use crate::resuming::{send, spawn_until};
    use crate::sandbox::{Ran, Sandbox, number};
    use crate::transformer::SMALL;

    /// A probe, and then a DINOv2's last blocks.
    const TUNING: &str = "--set train={batch_size=8,stages=[{probe=true},{blocks=2,probe_loss=true,epochs=30,lr=1e-4}]}";

    /// Runs a copy of the program in which the source of a kernel says `wrong` for `right`.
    fn with_a_slip(sandbox: &Sandbox, [right, wrong]: [&str; 2], arguments: &str) -> Ran {
        let original = sandbox.command(arguments);
        let copy = sandbox.path("slipped");
        let mut program = fs::read(original.get_program()).unwrap();
        let at = program.windows(right.len()).position(|it| it == right.as_bytes()).unwrap();
        program[at..][..right.len()].copy_from_slice(wrong.as_bytes());
        fs::copy(original.get_program(), &copy).unwrap();
        fs::write(&copy, program).unwrap();
        let mut command = Command::new(copy);
        command.args(original.get_args()).current_dir(sandbox.path("."));
        command.env("XDG_CACHE_HOME", sandbox.path("cache")).output().unwrap().into()
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_wrong_kernel_is_found_and_never_used() {
        let resnet = "bench --arch resnet18 --size 32";
        let dinov2 = "bench --arch dinov2-small --size 28";
        let sandbox = Sandbox::new().on_gpu();
        let in_attention = ["(slopes[i] - mean)", "(slopes[i] + mean)"];
        with_a_slip(&sandbox, in_attention, dinov2).exits(0).says(&[
            "DINOv2 runs on candle's",
            "on cuda:0",
            "candle's kernels, f32",
        ]);
        with_a_slip(&sandbox, in_attention, &format!("{dinov2} --verify"))
            .exits(1)
            .says(&["FAILED"]);
        let in_normalisation = ["sums[1][i] += value * value;", "sums[1][i] += value + value;"];
        with_a_slip(&sandbox, in_normalisation, resnet)
            .exits(0)
            .says(&["ResNets run on the CPU", "on cpu"]);
        with_a_slip(&sandbox, in_normalisation, dinov2).exits(0).says(&["on cuda:0"]);
        assert!(!sandbox.path("cache/onecycle/gpu").exists());

        let ran = with_a_slip(&sandbox, [in_attention[0]; 2], dinov2).exits(0);
        assert!(!ran.stderr.contains("warning"), "{ran:?}");
        assert_eq!(sandbox.list("cache/onecycle/gpu").len(), 1);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_transformer_learns_as_on_the_cpu_and_resumes_to_the_same_model() {
        let sandbox = Sandbox::with_colours(64).on_gpu();
        let train = format!("train --data data {SMALL} {TUNING}");
        let loss =
            |flags: &str| number(&sandbox.json(&format!("{train} {flags}")), "/metrics/valid_loss");
        let expected = loss("--device cpu --precision f32");
        for (flags, tolerance) in [("--precision f32", 0.05), ("--out whole", 0.3)] {
            let found = loss(flags);
            assert!((found / expected - 1.0).abs() < tolerance, "{flags}: {found} for {expected}");
        }
        let child = spawn_until(&sandbox, &format!("{train} --out same"), "same/history.csv");
        send("INT", &child);
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        sandbox.ok("train --resume same").says(&["cuda:0"]);
        assert!(sandbox.model("same") == sandbox.model("whole"));
        assert!(sandbox.read("whole/report.html").contains("heat map"));
        sandbox.ok("predict --run whole data/images").says(&["cuda:0"]);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn kernels_and_whole_steps_match_the_reference() {
        let sandbox = Sandbox::new().on_gpu();
        for flags in ["--phase frozen", "--phase infer", "--precision f32", "--batch-size 1"] {
            for body in ["resnet18 --size 75x50", "dinov2-small --size 70x98"] {
                let bench = format!("bench --verify --arch {body} {flags}");
                sandbox.ok(&bench).says(&["on cuda:0", "ok: whole steps"]);
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn each_task_learns_and_scores_the_same_on_the_cpu() {
        for (sandbox, metric, least) in [
            (Sandbox::with_colours(64), "map", 0.95),
            (Sandbox::with_classes(48), "accuracy", 0.95),
            (Sandbox::with_prices(48), "r2", 0.8),
            (Sandbox::with_corners(96), "pixel_error", -3.0),
        ] {
            let sandbox = sandbox.on_gpu();
            let trained = sandbox.json(&format!("train --data data {TINY} --out run"));
            let score = |result: &Value| number(result, &format!("/metrics/{metric}"));
            assert!(score(&trained) * f64::signum(least) > least, "{trained}");
            assert!(sandbox.read("run/report.html").contains("heat"));
            let on_cpu =
                sandbox.json("validate --run run --data data --device cpu --precision f32");
            assert!((score(&on_cpu) / score(&trained) - 1.0).abs() < 0.05, "{on_cpu}");
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_stopped_run_resumes_to_the_same_model_or_goes_on_on_the_cpu() {
        let sandbox = Sandbox::with_colours(64).on_gpu();
        let train = "train --config colours.toml --set train.epochs=20 --set model.layers=2";
        sandbox.ok(&format!("{train} --out whole"));
        for run in ["same", "moved"] {
            let child = spawn_until(
                &sandbox,
                &format!("{train} --out {run}"),
                &format!("{run}/history.csv"),
            );
            send("INT", &child);
            assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        }
        sandbox.ok("train --resume same");
        assert!(sandbox.model("same") == sandbox.model("whole"));
        let moved = sandbox.json("train --resume moved --device cpu");
        assert!(number(&moved, "/metrics/map") > 0.95, "{moved}");
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn the_other_commands_run() {
        let sandbox = Sandbox::with_colours(32).on_gpu();
        sandbox.ok("train --config colours.toml --device cpu --out run");
        for command in [
            "predict --run run data/images",
            "validate --run run --tta",
            "report --run run",
            "lr-find --config colours.toml",
            "train --config colours.toml --kernels candle --set model.layers=1",
            "bench --arch resnet18 --size 32 --profile",
            "bench --arch dinov2-small --size 28 --profile",
            &format!("train --data data {TINY} --set model.layers=1 --grid seed=1,2"),
            &format!("train --data data {SMALL} --grid seed=1,2 --shard 2/2"),
        ] {
            sandbox.ok(command).says(&["cuda:0"]);
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn refusals_name_the_next_step() {
        let sandbox = Sandbox::new().on_gpu();
        sandbox.fails("bench --device cuda:99", &["no cuda:99", "the last GPU"]);
        sandbox.fails("bench --size 1024 --batch-size 4096", &["GPU memory", "fits: add"]);
    }
}
