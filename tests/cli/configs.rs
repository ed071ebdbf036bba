//! Configs as people write, save and mistype them.

use crate::sandbox::Sandbox;

#[test]
fn a_mistake_is_shown_with_its_line_and_leaves_no_run() {
    let sandbox = Sandbox::with_colours(8);
    let clean = sandbox.read("colours.toml");
    for (from, to, phrases) in [
        (
            "epochs = 1\nlr",
            "epocs = 1\nlr",
            &["bad.toml:19", "epocs = 1", "did you mean `epochs`"][..],
        ),
        ("size = 32", "lr = 32", &["bad.toml:9", "`train.lr`"]),
        ("batch_size = 8", "batch_size = 1", &["bad.toml:17", "normalised"]),
        ("batch_size = 8", "batch_size = -8", &["bad.toml:17", "whole number"]),
        ("lr = 1e-2", "lr = 0", &["bad.toml:20", "above 0"]),
        ("resnet18", "resnet19", &["bad.toml:13", "did you mean `resnet18`"]),
        ("lr = 1e-2", "stages = [{epochs = 1, lr = 1}]", &["bad.toml:18", "cannot be mixed"]),
        ("[model]", "[task]\nloss = \"mse\"\n[model]", &["bad.toml:13", "does not fit"]),
        ("\"data\"", r#""C:\Users\me""#, &["bad.toml:2", "single quotes"]),
        ("\"data\"", r#""data\train""#, &["bad.toml:2", "single quotes"]),
        ("size = 32", "size =\u{a0}32", &["bad.toml:9", "no-break"]),
        ("\"data\"", "“data”", &["bad.toml:2", "curly"]),
        ("\"data\"", "\"absent\"", &["there is no data at"]),
        ("\"none\"", "\"absent.safetensors\"", &["model.weights", "absent.safetensors"]),
    ] {
        sandbox.write("bad.toml", clean.replace(from, to));
        sandbox.fails("train --config bad.toml --out run", phrases);
        assert!(!sandbox.path("run").exists());
    }
    sandbox.fails(
        "train --config colours.toml --set train.epoch=2",
        &["--set train.epoch=2", "`epochs`"],
    );
    sandbox
        .fails("train --config colours.toml --set seed=1.5", &["--set seed=1.5", "floating point"]);
    sandbox.fails("train --config pascl", &["pascl", "pascal"]);
    sandbox.fails("train --config configs/folders.toml", &["--data"]);
}

#[test]
fn the_resolved_config_repeats_the_run_from_anywhere() {
    let sandbox = Sandbox::with_colours(12);
    let config = sandbox.read("colours.toml").replace("\"data\"", r"'..\data'");
    let notepad = format!("\u{feff}{}", config.replace('\n', "\r\n"));
    let utf16: Vec<u8> = notepad.encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("elsewhere/windows.toml", utf16);
    sandbox.ok("train --config elsewhere/windows.toml --out first --set seed=7");
    sandbox.ok("train --config first/config.toml --out second");
    assert!(sandbox.model("first") == sandbox.model("second"));
    assert!(sandbox.read("second/config.toml").contains("seed = 7"));
    sandbox.fails("train --config colours.toml --out first", &["already holds a run"]);
    sandbox.write("downloads/photos.zip.partial", "");
    for folder in ["elsewhere", "downloads"] {
        sandbox.fails(&format!("train --config colours.toml --out {folder}"), &["not empty"]);
    }
}
