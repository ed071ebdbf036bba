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
    use serde_json::Value;

    use crate::fixtures::TINY;
    use crate::resuming::{send, spawn_until};
    use crate::sandbox::{Sandbox, number};

    #[test]
    #[ignore = "needs a GPU"]
    fn kernels_and_whole_steps_match_the_reference() {
        let sandbox = Sandbox::new().on_gpu();
        for flags in ["--phase frozen", "--phase infer", "--precision f32", "--batch-size 1"] {
            let bench = format!("bench --verify --arch resnet18 --size 75x50 {flags}");
            sandbox.ok(&bench).says(&["on cuda:0", "ok: whole steps"]);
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
            &format!("train --data data {TINY} --set model.layers=1 --grid seed=1,2"),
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
