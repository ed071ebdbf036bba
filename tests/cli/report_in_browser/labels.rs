//! The report of a multi-label model.

use std::fmt::Write;

use onecycle::train::ModelFile;
use serde_json::{Value, json};

use super::{
    HOSTILE, PHONE, assert_in_view, assert_shows, assert_sorts, assert_sound, column, open, paste,
    tiles, train_hostile,
};
use crate::browser::{Browser, END, HOME, RIGHT};
use crate::sandbox::{Sandbox, number};

const SECTIONS: &str = "Threshold, Labels, Images, Likely wrong labels";
const UNTAUGHT: &str = "train --config colours.toml --set train.epochs=0";

/// The slider's figures and the table of labels, against what `validate` prints.
#[track_caller]
fn assert_agrees(browser: &Browser, scores: &Value) {
    for (name, value) in &tiles(browser, "#threshold")[2..] {
        assert_eq!(*value, Some(number(scores, &format!("/metrics/{name}"))), "{name}");
    }
    let row = "[Number(element.dataset.label), [1, 2, 3].map(i => element.cells[i].textContent)]";
    for row in browser.each("#labels tbody tr", row) {
        let (label, texts): (usize, [String; 3]) = serde_json::from_value(row).unwrap();
        for (name, text) in ["precision", "recall", "f1"].into_iter().zip(texts) {
            // JSON has 0 for the precision of a label that is never given.
            let text = if name == "precision" { text.replace('–', "0") } else { text };
            let shown: f64 = text.trim_end_matches('%').parse().unwrap();
            let expected = 100.0 * number(scores, &format!("/breakdown/{label}/{name}"));
            assert!((shown - expected).abs() < 0.051, "{name} of {label}: {shown} for {expected}");
        }
    }
}

#[test]
#[ignore = "needs a browser"]
fn the_slider_agrees_with_validate_and_its_threshold_replaces_each_labels_own() {
    let sandbox = Sandbox::with_colours(48);
    train_hostile(&sandbox, "blue", "--config colours.toml");
    // No sweep would find thresholds that beat so good a model's own.
    let file = ModelFile::open(&sandbox.path("run/model.safetensors")).unwrap();
    let mut task = serde_json::to_value(&file.card().task).unwrap();
    task["multi-label"]["tuning"] =
        json!({"metric": "f1", "images": "", "per_label": [0.3, 0.5, 0.7]});
    file.replace_task(serde_json::from_value(task).unwrap()).unwrap();
    sandbox.ok("report --run run");
    let browser = open(&sandbox);
    assert_shows(&browser, ".file", HOSTILE);
    assert_shows(&browser, "#keep", "in place of each label's own");

    assert_sorts(&browser, "#labels", 8);
    browser.click("#labels thead button");
    assert_eq!(browser.texts("#labels tbody th"), [HOSTILE, "<b>green", "=red"]);
    assert_eq!(column(&browser, "#labels", 6), [0.3, 0.5, 0.7]);
    browser.click("#labels tbody tr:last-child td:last-child");
    assert_eq!(browser.texts("#labels option:checked"), ["=red"]);

    for step in [0, 7, 100, 57] {
        browser.press("#slider", &format!("{HOME}{}", RIGHT.repeat(step)));
        let threshold = format!("{:.2}", step as f64 / 100.0);
        assert_eq!(browser.texts("output"), [threshold.as_str()]);
        assert_agrees(&browser, &sandbox.json(&format!("validate --run run --thresh {threshold}")));
    }
    let keep = browser.texts("#keep .command code").remove(0);
    browser.press("#slider", END);
    assert_eq!(browser.texts("#threshold [data-metric=precision] .figure"), ["–"]);
    assert_eq!(browser.texts("#labels td:nth-child(2)"), ["–"; 3]);
    browser.click("#reset");
    assert_agrees(&browser, &sandbox.json("validate --run run"));
    assert_sound(&browser, &sandbox, SECTIONS);

    paste(&sandbox, "elsewhere", &keep);
    browser.open(&sandbox.path(""), "run/report.html");
    assert_eq!(browser.texts("output"), ["0.57, as saved"]);
}

#[test]
#[ignore = "needs a browser"]
fn every_command_can_be_pasted_whatever_the_run_and_its_labels_are_called() {
    let sandbox = Sandbox::with_colours(24);
    let table = sandbox.read("data/train.csv").replace("=red", "-r'ed").replace("blue", "-$(blue)");
    sandbox.write("data/train.csv", table.replace("<b>green", "--green;"));
    let run = "Ann's runs/$HOME 1";
    assert!(sandbox.command(UNTAUGHT).args(["--out", run]).output().unwrap().status.success());
    // A command that did not name its run would take this newer one.
    sandbox.ok(UNTAUGHT);
    sandbox.write("mailed.html", sandbox.read(&format!("{run}/report.html")));
    let browser = Browser::start();

    // In its run the page knows where that is. Elsewhere it has the path that was typed.
    for (page, folder) in [(format!("{run}/report.html"), "elsewhere"), ("mailed.html".into(), "")]
    {
        sandbox.write_colour(&format!("./{folder}/NEW_IMAGES"), 99, 0);
        browser.open(&sandbox.path(""), &page);
        assert_eq!(browser.each(".whence", "element.hidden"), [!folder.is_empty()]);
        let commands = browser.texts(".command code");
        assert!(commands.len() >= 5, "{commands:?}");
        for command in commands {
            assert!(command.contains("s runs/$HOME 1'"), "{command}");
            paste(&sandbox, folder, &command);
        }
    }
}

#[test]
#[ignore = "needs a browser"]
fn a_thousand_labels_can_be_searched_and_slid_and_stay_sorted() {
    let sandbox = Sandbox::with_colours(60);
    let mut table = "fname,labels,is_valid\n".to_owned();
    for image in 0..60 {
        let labels: Vec<_> =
            (image % 20..1000).step_by(20).map(|label| format!("tag_{label}")).collect();
        writeln!(table, "{image:03}.png,{},{}", labels.join(" "), image >= 40).unwrap();
    }
    sandbox.write("data/train.csv", table);
    sandbox.ok(&format!("{UNTAUGHT} --out run"));
    assert!(sandbox.read("run/report.html").len() < 5_000_000);
    let browser = open(&sandbox);

    let mut orders = vec![browser.texts("#labels tbody th")];
    browser.press("#slider", RIGHT);
    assert_agrees(&browser, &sandbox.json("validate --run run --thresh 0.51"));
    orders.push(browser.texts("#labels tbody th"));
    assert!(column(&browser, "#labels", 4).is_sorted());
    assert!(orders[0] != orders[1]);

    browser.press("#labels input", "TAG 999");
    assert_eq!(browser.texts("#labels tbody tr:not([hidden]) th"), ["tag_999"]);
    assert_eq!(browser.texts("#labels .unmatched"), [""]);
    browser.press("#labels input", "9");
    assert_shows(&browser, "#labels .unmatched", "Nothing matches");
    assert_sound(&browser, &sandbox, SECTIONS);

    browser.open(&sandbox.path(""), "run/report.html");
    browser.emulate(PHONE, "light");
    browser.click("#labels tbody td");
    assert_in_view(&browser, "#labels .plot");
    browser.each("#labels .scroll", "element.scrollLeft = 1000");
    let edges = browser.each("#labels tr:first-child > *", "element.getBoundingClientRect().left");
    let (headings, cells) = edges.split_at(edges.len() / 2);
    assert_eq!(headings, cells);
    assert!(cells[0].as_f64() > Some(0.0) && cells[0].as_f64() > cells[1].as_f64(), "{cells:?}");
}
