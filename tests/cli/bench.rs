use crate::sandbox::{Sandbox, number};

const SMALL: &str = "bench --arch resnet18 --size 20x28 --batch-size 4";

#[test]
fn bench_reports_figures_that_agree_with_its_profile() {
    let transformer = "bench --arch dinov2-small --size 28x42 --batch-size 2";
    for (bench, batch) in
        [(format!("{SMALL} --phase infer"), 4.0), (format!("{transformer} --phase frozen"), 2.0)]
    {
        assert_figures_agree(&Sandbox::new().json(&format!("{bench} --profile")), batch);
    }
}

fn assert_figures_agree(result: &serde_json::Value, batch: f64) {
    let images = number(result, "/images_per_second") * number(result, "/ms_per_step") / 1e3;
    assert!((images - batch).abs() < 1e-6);
    let profile = result["profile"].as_array().unwrap();
    let profiled: f64 = profile.iter().map(|timing| number(timing, "/flops")).sum();
    let counted = number(result, "/gflops") * number(result, "/ms_per_step") * 1e6;
    assert!((profiled / counted - 1.0).abs() < 1e-6);
}

#[test]
fn an_instruction_set_that_does_not_exist_is_refused() {
    let output = Sandbox::new().command(SMALL).env("ONECYCLE_ISA", "mmx").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ONECYCLE_ISA"));
}
