//! Each task's report, used in Chromium. `cargo test --test cli -- --ignored` runs these.

use std::fmt::Write;
use std::fs;

use onecycle::train::ModelFile;
use serde_json::{Value, json};

use crate::browser::{Browser, HOME, RIGHT};
use crate::fixtures::TINY;
use crate::sandbox::{Sandbox, number};

/// As a label, the name of a column or the name of a file.
const HOSTILE: &str = "</script><img/src=x/onerror=document.title=1>'&amp;";
const BRIEFLY: &str =
    "--set train={schedule='one-cycle',frozen=true,epochs=6,lr=2e-3,batch_size=8}";

/// Trains on a table in which `word`, and the name of a validation image, are [`HOSTILE`].
fn train_hostile(sandbox: &Sandbox, word: &str, source: &str) {
    let name = format!("{HOSTILE}.png");
    let picture = fs::read(sandbox.path("data/images/003.png")).unwrap();
    sandbox.write(&format!("data/images/{name}"), picture);
    let table = sandbox.read("data/train.csv").replace(word, HOSTILE).replace("003.png", &name);
    sandbox.write("data/train.csv", table);
    sandbox.ok(&format!("train {source} {TINY} {BRIEFLY} --out run"));
}

fn open(sandbox: &Sandbox) -> Browser {
    let browser = Browser::start();
    browser.emulate(1200, "light");
    browser.open(&sandbox.path("run/report.html"));
    browser
}

/// What holds for any report, also after it has been used.
#[track_caller]
fn assert_sound(browser: &Browser, sandbox: &Sandbox, sections: &str) {
    assert_eq!(browser.texts("h2").join(", "), sections);
    assert_eq!(browser.evaluate("document.title"), "run · onecycle report");
    assert_eq!(browser.each("img, script", "element.tagName"), ["SCRIPT"]);
    assert!(!browser.texts("main")[0].contains("NaN"));

    let scores = sandbox.json("validate --run run");
    for (name, value) in tiles(browser, "#result") {
        assert_eq!(value, number(&scores, &format!("/metrics/{name}")), "{name}");
    }
    let decodes =
        "Object.assign(new Image(), {src: element.href.baseVal}).decode().then(() => true)";
    let cards = browser.texts("#images .card").len();
    assert_eq!(browser.each("#images image", decodes), vec![true; 2 * cards]);

    let paper = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(paper);
    browser.emulate(360, "dark");
    assert_ne!(browser.evaluate(paper), light);
    assert_eq!(browser.each("html", "element.scrollWidth - element.clientWidth"), [0]);
    assert_eq!(browser.console(), json!([]));
}

#[track_caller]
fn assert_shows(browser: &Browser, selector: &str, text: &str) {
    let texts = browser.texts(selector);
    assert!(texts.iter().any(|shown| shown.contains(text)), "no {text} in {texts:?}");
}

fn tiles(browser: &Browser, section: &str) -> Vec<(String, f64)> {
    let figure = "[element.dataset.metric, Number(element.querySelector('data').value)]";
    let tiles = browser.each(&format!("{section} .tile"), figure);
    assert!(!tiles.is_empty());
    serde_json::from_value(tiles.into()).unwrap()
}

/// The slider's figures and the table of labels, against what `validate` prints.
#[track_caller]
fn assert_agrees(browser: &Browser, scores: &Value) {
    for (name, value) in &tiles(browser, "#threshold")[2..] {
        assert_eq!(*value, number(scores, &format!("/metrics/{name}")), "{name}");
    }
    let row = "[Number(element.dataset.label), [1, 2, 3].map(i => element.cells[i].textContent)]";
    for row in browser.each("#labels tbody tr", row) {
        let (label, texts): (usize, [String; 3]) = serde_json::from_value(row).unwrap();
        for (name, text) in ["precision", "recall", "f1"].into_iter().zip(texts) {
            let shown: f64 = text.trim_end_matches('%').parse().unwrap();
            let expected = 100.0 * number(scores, &format!("/breakdown/{label}/{name}"));
            assert!((shown - expected).abs() < 0.051, "{name} of {label}: {shown} for {expected}");
        }
    }
}

/// Sorts the first table of `section` by a column of numbers, both ways.
#[track_caller]
fn assert_sorts(browser: &Browser, section: &str, column: usize) {
    let values = || -> Vec<f64> {
        browser.click(&format!("{section} .sortable thead th:nth-child({column}) button"));
        let cells = format!("{section} .sortable td:nth-child({column})");
        serde_json::from_value(browser.each(&cells, "Number(element.dataset.value)").into())
            .unwrap()
    };
    let (rising, mut falling) = (values(), values());
    assert!(rising.is_sorted() && rising.first() < rising.last(), "{rising:?}");
    falling.reverse();
    assert_eq!(rising, falling);
}

const MULTI_LABEL: &str =
    "Result, Training, Threshold, Labels, Images, Likely wrong labels, Data check, Config";
const SINGLE_LABEL: &str =
    "Result, Training, Labels, Confusion, Images, Likely wrong labels, Data check, Config";
const REGRESSION: &str = "Result, Training, Errors, Images, Data check, Config";

#[test]
#[ignore = "needs Chromium"]
fn the_slider_agrees_with_validate_and_the_labels_sort() {
    let sandbox = Sandbox::with_colours(48);
    train_hostile(&sandbox, "blue", "--config colours.toml");
    // No sweep would find thresholds that beat so good a model's own.
    let file = ModelFile::open(&sandbox.path("run/model.safetensors")).unwrap();
    let mut task = serde_json::to_value(&file.card().task).unwrap();
    task["multi-label"]["tuning"] =
        serde_json::json!({"metric": "f1", "images": "", "per_label": [0.3, 0.5, 0.7]});
    file.replace_task(serde_json::from_value(task).unwrap()).unwrap();
    sandbox.ok("report --run run");
    let browser = open(&sandbox);
    assert_shows(&browser, "#labels tbody th", HOSTILE);
    assert_shows(&browser, ".file", HOSTILE);

    assert_sorts(&browser, "#labels", 8);
    browser.click("#labels thead button");
    assert_eq!(browser.texts("#labels tbody th"), [HOSTILE, "<b>green", "=red"]);
    browser.click("#labels tbody tr:last-child");
    assert_eq!(browser.texts("#labels option:checked"), ["=red"]);

    for step in [0, 7, 57, 100] {
        browser.press("#slider", &format!("{HOME}{}", RIGHT.repeat(step)));
        let threshold = format!("{:.2}", step as f64 / 100.0);
        assert_eq!(browser.texts("output"), [threshold.as_str()]);
        assert_agrees(&browser, &sandbox.json(&format!("validate --run run --thresh {threshold}")));
    }
    browser.click("#threshold button");
    assert_agrees(&browser, &sandbox.json("validate --run run"));

    assert_sound(&browser, &sandbox, MULTI_LABEL);
}

#[test]
#[ignore = "needs Chromium"]
fn the_confusion_matrix_holds_what_validate_counts() {
    let sandbox = Sandbox::with_classes(48);
    // A folder's name cannot hold a slash.
    let class = HOSTILE.replace('/', " ");
    for split in ["data/train", "data/valid"].map(|split| sandbox.path(split)) {
        fs::rename(split.join("blue"), split.join(&class)).unwrap();
    }
    fs::rename(sandbox.path("data/valid/red/003.png"), sandbox.path("data/valid/green/003.png"))
        .unwrap();
    sandbox.ok(&format!("train --data data {TINY} {BRIEFLY} --out run"));
    let browser = open(&sandbox);

    let classes = browser.texts(".matrix tbody th");
    assert_eq!(classes, [class.as_str(), "green", "red"]);
    let confusion = &sandbox.json("validate --run run")["confusion"];
    let cells = classes
        .iter()
        .flat_map(|actual| classes.iter().map(move |given| &confusion[actual][given]));
    let expected = cells.map(|cell| cell.as_u64().map_or(String::new(), |count| count.to_string()));
    assert_eq!(browser.texts(".matrix tbody td"), expected.collect::<Vec<_>>());
    assert_sorts(&browser, "#labels", 6);
    assert_sound(&browser, &sandbox, SINGLE_LABEL);
}

#[test]
#[ignore = "needs Chromium"]
fn points_are_drawn_where_the_table_and_the_model_put_them() {
    let sandbox = Sandbox::with_corners(32);
    train_hostile(&sandbox, HOSTILE, "--data data");
    let browser = open(&sandbox);
    assert_shows(&browser, ".file", HOSTILE);

    let card = browser.texts(".file").iter().position(|name| name == "007.png").unwrap();
    let drawn = |class: &str| -> [f64; 2] {
        let places = browser
            .each(&format!(".{class} .outline"), "[element.getBBox().x, element.getBBox().y]");
        serde_json::from_value(places[card].clone()).unwrap()
    };
    let [x, y] = drawn("target");
    assert!(sandbox.read("data/train.csv").contains(&format!("007.png,{x},{y},")));
    let predicted = sandbox.json("predict --run run data/images/007.png");
    for (axis, place) in drawn("prediction").into_iter().enumerate() {
        assert!((place - number(&predicted, &format!("/points/0/{axis}"))).abs() < 0.5);
    }
    assert_eq!(browser.texts(".scatter path").len(), 8);
    assert_sound(&browser, &sandbox, REGRESSION);
}

#[test]
#[ignore = "needs Chromium"]
fn values_are_plotted_against_the_truth() {
    let sandbox = Sandbox::with_prices(32);
    train_hostile(&sandbox, "price", "--data data");
    let browser = open(&sandbox);
    assert_shows(&browser, "#errors h3", HOSTILE);
    assert_shows(&browser, ".file", HOSTILE);
    assert_eq!(browser.texts(".scatter path").len(), 8);
    browser.click("#training summary");
    assert_sorts(&browser, "#training", 2);
    assert_sound(&browser, &sandbox, REGRESSION);
}

#[test]
#[ignore = "needs Chromium"]
fn a_thousand_labels_can_be_searched_and_slid() {
    let sandbox = Sandbox::with_colours(60);
    let mut table = "fname,labels,is_valid\n".to_owned();
    for image in 0..60 {
        let labels: Vec<_> =
            (image % 20..1000).step_by(20).map(|label| format!("tag{label}")).collect();
        writeln!(table, "{image:03}.png,{},{}", labels.join(" "), image >= 40).unwrap();
    }
    sandbox.write("data/train.csv", table);
    sandbox.ok("train --config colours.toml --set train.epochs=0 --out run");
    assert!(sandbox.read("run/report.html").len() < 5_000_000);
    let browser = open(&sandbox);

    browser.press("#slider", RIGHT);
    assert_agrees(&browser, &sandbox.json("validate --run run --thresh 0.51"));
    browser.press("#labels input", "TAG999");
    assert_eq!(browser.texts("#labels tbody tr:not([hidden]) th"), ["tag999"]);
    assert_sound(&browser, &sandbox, MULTI_LABEL);
}

#[test]
#[ignore = "needs Chromium"]
fn a_matrix_of_many_classes_keeps_the_most_confused_and_all_of_their_images() {
    let sandbox = Sandbox::with_colours(90);
    let mut table = "fname,label,is_valid\n".to_owned();
    for image in 0..90 {
        writeln!(table, "{image:03}.png,class{},{}", image % 30, image >= 30).unwrap();
    }
    sandbox.write("data/train.csv", table);
    sandbox.ok(&format!("train --data data {TINY} {BRIEFLY} --out run"));
    let browser = open(&sandbox);

    let total = "[...element.querySelectorAll('td')].reduce((sum, td) => sum + +td.textContent, 0)";
    assert_eq!(browser.each(".matrix tbody tr", total), [2; 20]);
    let classes = browser.texts(".matrix tbody th");
    let commonest_mistake =
        browser.texts("#confusion .sortable tbody tr:first-child :is(th, .text)");
    assert!(commonest_mistake.iter().all(|class| classes.contains(class)));
    assert_sound(&browser, &sandbox, SINGLE_LABEL);
}
