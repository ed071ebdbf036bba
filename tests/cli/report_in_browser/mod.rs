//! Each task's report, used in a browser. `cargo test --test cli -- --ignored` runs these.

mod classes;
mod labels;
mod numbers;

use std::fs;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::fixtures::TINY;
use crate::sandbox::{Ran, Sandbox, number};

/// As a label, the name of a column or the name of a file.
const HOSTILE: &str = "</script><img/src=x/onerror=document.title=1>'&amp;";
const BRIEFLY: &str =
    "--set train={schedule='one-cycle',frozen=true,epochs=6,lr=2e-3,batch_size=8}";
const PHONE: u32 = 360;

/// Trains on a table in which `word`, and the name of a validation image, are [`HOSTILE`].
fn train_hostile(sandbox: &Sandbox, word: &str, source: &str) {
    let name = format!("{HOSTILE}.png");
    let picture = fs::read(sandbox.path("data/images/003.png")).unwrap();
    sandbox.write(&format!("data/images/{name}"), picture);
    let table = sandbox.read("data/train.csv").replace(word, HOSTILE).replace("003.png", &name);
    sandbox.write("data/train.csv", table);
    train(sandbox, source);
}

fn train(sandbox: &Sandbox, source: &str) {
    sandbox.ok(&format!("train {source} {TINY} {BRIEFLY} --out run"));
}

fn open(sandbox: &Sandbox) -> Browser {
    let browser = Browser::start();
    browser.open(&sandbox.path(""), "run/report.html");
    browser
}

/// Runs `command` in a shell, in the sandbox's `folder`.
#[track_caller]
fn paste(sandbox: &Sandbox, folder: &str, command: &str) {
    fs::create_dir_all(sandbox.path(folder)).unwrap();
    let script = format!("onecycle() {{ \"$0\" \"$@\"; }}; {command}");
    let mut shell = sandbox.program("sh");
    shell.current_dir(sandbox.path(folder)).args(["-c", &script, env!("CARGO_BIN_EXE_onecycle")]);
    Ran::from(shell.output().unwrap()).exits(0);
}

/// What holds for any report, also after it has been used. `own` are the sections of its task.
#[track_caller]
fn assert_sound(browser: &Browser, sandbox: &Sandbox, own: &str) {
    let sections = format!("Result, {own}, Training, Data check, Config, Words");
    assert_eq!(browser.texts("h2").join(", "), sections);
    assert_eq!(browser.evaluate("document.title"), "run · onecycle report");
    assert_eq!(browser.each("img, script", "element.tagName"), ["SCRIPT"]);
    assert!(!browser.texts("main")[0].contains("NaN"));
    let leads_nowhere = "document.getElementById(element.hash.slice(1)) ? '' : element.hash";
    assert!(browser.each("a", leads_nowhere).iter().all(|link| link == ""));

    let scores = sandbox.json("validate --run run");
    for (name, value) in tiles(browser, "#result") {
        assert_eq!(value, Some(number(&scores, &format!("/metrics/{name}"))), "{name}");
    }
    let decodes =
        "Object.assign(new Image(), {src: element.href.baseVal}).decode().then(() => true)";
    let cards = browser.texts("#images .card:not(:has(.lost))").len();
    assert_eq!(browser.each("#images image", decodes), vec![true; 2 * cards]);

    browser.emulate(1200, "light");
    browser.evaluate("scrollTo(0, 0)");
    assert_in_view(browser, ".lead, #trust, #weakest, #next");
    let paper = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(paper);
    browser.emulate(PHONE, "dark");
    assert_ne!(browser.evaluate(paper), light);
    assert_eq!(browser.each("html", "element.scrollWidth - element.clientWidth"), [0]);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[track_caller]
fn assert_shows(browser: &Browser, selector: &str, text: &str) {
    let texts = browser.texts(selector);
    assert!(texts.iter().any(|shown| shown.contains(text)), "no {text} in {texts:?}");
}

#[track_caller]
fn assert_in_view(browser: &Browser, selector: &str) {
    let gaps =
        "(({top, bottom}) => Math.min(top, innerHeight - bottom))(element.getBoundingClientRect())";
    let gaps = browser.each(selector, gaps);
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.as_f64() > Some(-1.0)), "{gaps:?}");
}

fn tiles(browser: &Browser, section: &str) -> Vec<(String, Option<f64>)> {
    // The figures travel as text, because Firefox's driver changes the last digit of some numbers.
    let figure = "[element.dataset.metric, element.querySelector('.figure').dataset.value ?? null]";
    let tiles = browser.each(&format!("{section} .tile"), figure);
    assert!(!tiles.is_empty());
    let tiles: Vec<(String, Option<String>)> = serde_json::from_value(tiles.into()).unwrap();
    tiles.into_iter().map(|(name, text)| (name, text.map(|text| text.parse().unwrap()))).collect()
}

/// The figures that a column of the first table under `section` has, from the top.
fn column(browser: &Browser, section: &str, column: usize) -> Vec<f64> {
    let cells = format!("{section} .sortable:first-of-type td[data-value]:nth-child({column})");
    serde_json::from_value(json!(browser.each(&cells, "Number(element.dataset.value)"))).unwrap()
}

/// Sorts the first table of `section` by a column of numbers, both ways.
#[track_caller]
fn assert_sorts(browser: &Browser, section: &str, index: usize) {
    let values = || {
        browser.click(&format!("{section} .sortable thead th:nth-child({index}) button"));
        column(browser, section, index)
    };
    let rising = values();
    let mut falling = values();
    assert!(rising.is_sorted() && rising.first() < rising.last(), "{rising:?}");
    falling.reverse();
    assert_eq!(rising, falling);
}

/// Follows a link, and gives the names of the files that it shows, with their pictures.
#[track_caller]
fn files_behind(browser: &Browser, link: &str) -> Vec<String> {
    browser.click(link);
    let files = browser.texts("#subset[open] .card:has(image) .file");
    browser.click("#subset .close");
    files
}
