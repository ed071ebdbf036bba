//! The report of a single-label model.

use std::fs;

use super::{
    HOSTILE, PHONE, assert_shows, assert_sorts, assert_sound, files_behind, open, paste, train,
};
use crate::browser::RIGHT;
use crate::fixtures::{CLASSES, SMALL};
use crate::sandbox::Sandbox;

const SECTIONS: &str = "Classes, Confusion, Images, Likely wrong labels";

#[test]
#[ignore = "needs a browser"]
fn the_matrix_holds_what_validate_counts_and_a_cell_or_a_class_opens_its_images() {
    let sandbox = Sandbox::with_classes(120);
    // A folder's name cannot hold a slash.
    let class = HOSTILE.replace('/', " ");
    for split in ["data/train", "data/valid"].map(|split| sandbox.path(split)) {
        fs::rename(split.join("blue"), split.join(&class)).unwrap();
    }
    let misplaced = ["valid/green/003.png", "valid/green/015.png"];
    for name in misplaced {
        let data = sandbox.path("data");
        fs::rename(data.join(name.replace("green", "red")), data.join(name)).unwrap();
    }
    train(&sandbox, "--data data");
    let browser = open(&sandbox);

    let classes = browser.texts(".matrix tbody th");
    assert_eq!(classes, [class.as_str(), "green", "red"]);
    let confusion = &sandbox.json("validate --run run")["confusion"];
    let cells = classes
        .iter()
        .flat_map(|actual| classes.iter().map(move |given| &confusion[actual][given]));
    let expected = cells.map(|cell| cell.as_u64().map_or(String::new(), |count| count.to_string()));
    assert_eq!(browser.texts(".matrix tbody td"), expected.collect::<Vec<_>>());

    // Red has the same mistakes as green, but fewer right answers to set against them.
    assert_shows(
        &browser,
        "#weakest",
        "is red, at 88.9%. The model finds 8 of its 8 images, with 2 false alarms",
    );
    for link in ["#weakest .open", ".matrix td.wrong .open", "#confusion .sortable .open"] {
        let mut files = files_behind(&browser, link);
        files.sort();
        assert_eq!(files, misplaced, "{link}");
    }
    let right = files_behind(&browser, ".matrix tr:last-child td.right .open");
    assert!(!right.is_empty() && right.iter().all(|file| file.starts_with("valid/red/")));

    browser.click("#labels tbody .open");
    assert_eq!(browser.texts("#subset h4"), ["False alarms: 2 images"]);
    browser.click("#subset .photo");
    let width = |selector| browser.each(selector, "element.clientWidth")[0].as_f64().unwrap();
    assert!(width("#enlarged svg") > 1.5 * width("#subset svg"));
    browser.press("#enlarged .close", RIGHT);
    assert_eq!(browser.texts("#enlarged .file"), browser.texts("#subset .file")[1..]);
    browser.click("#enlarged .close");
    browser.click("#subset .close");

    assert_shows(
        &browser,
        "#training p",
        "weights are those of epoch 6 of 6. They come from a frozen",
    );
    assert_sorts(&browser, "#labels", 6);
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn a_matrix_of_many_classes_keeps_the_most_confused_with_their_images_and_whole_names() {
    let cells = |image| format!("Drosophila_pseudoobscura_bogotana_{},{}", image % 30, image >= 30);
    let sandbox = Sandbox::with_photos(90, "label,is_valid", cells);
    // A probe on one image of each class spreads its answers over all of them.
    sandbox.ok(&format!("train --data data {SMALL} --preset fast --out run"));
    let browser = open(&sandbox);

    let total = "[...element.querySelectorAll('td')].reduce((sum, td) => sum + +td.textContent, 0)";
    assert_eq!(browser.each(".matrix tbody tr", total), [2; 20]);
    let classes = browser.texts(".matrix tbody th");
    let commonest_mistake =
        browser.texts("#confusion .sortable tbody tr:first-child :is(th, .text)");
    assert!(commonest_mistake.iter().all(|class| classes.contains(class)));
    let other = ".matrix td:last-child .open";
    assert_eq!(files_behind(&browser, other).len().to_string(), browser.texts(other)[0]);

    browser.emulate(PHONE, "light");
    let is_cut = "element.scrollWidth > element.clientWidth + 1";
    assert!(browser.each("th", is_cut).iter().all(|is_cut| is_cut == false));
    // Each word of a name is a node of its own, and one that is broken has two boxes.
    let most_lines = "Math.max(...[...element.childNodes].map(node => { const range = new Range(); \
                      range.selectNodeContents(node); return range.getClientRects().length }))";
    let lines = browser.each("main :is(th .open, .chip bdi)", most_lines);
    assert!(lines.len() > 100 && lines.iter().all(|lines| lines == 1), "{lines:?}");
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn a_model_under_its_baseline_is_not_offered_for_use() {
    let sandbox = Sandbox::with_classes(48);
    fs::remove_dir_all(sandbox.path("data/valid")).unwrap();
    // No image is green, and the model has learnt that none of these is what its folder says.
    for index in 100..112 {
        sandbox.write_colour(
            &format!("data/valid/{}", CLASSES[index % 3]),
            index,
            [2, 0, 0][index % 3],
        );
    }
    train(&sandbox, "--data data");
    let browser = open(&sandbox);
    assert_shows(&browser, "#trust", "Do not rely on this model yet.");
    assert_shows(&browser, "#trust li", "By accuracy, the model is no better");
    assert!(!browser.texts("#next")[0].contains("predictions.csv"));
    let precisions = browser
        .each("#labels tbody tr", "element.cells[0].textContent + element.cells[1].textContent");
    assert_eq!(precisions, ["blue0.0%", "green–", "red0.0%"]);
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn a_page_without_its_pictures_names_the_files_and_the_command_that_brings_them_back() {
    let sandbox = Sandbox::with_classes(48);
    train(&sandbox, "--data data");
    fs::rename(sandbox.path("data"), sandbox.path("DATA moved")).unwrap();
    sandbox.ok("report --run run");
    let browser = open(&sandbox);
    assert_eq!(browser.texts("#images .lost").len(), 12);
    browser.click(".matrix td .open");
    assert_shows(&browser, "#subset .card:has(.lost) .file", "valid/blue/");
    browser.click("#subset .close");
    assert_sound(&browser, &sandbox, SECTIONS);

    let command = browser.texts("#images .command code").remove(0);
    paste(&sandbox, "", &command.replace("DATA", "'DATA moved'"));
    browser.open(&sandbox.path(""), "run/report-DATA-moved.html");
    assert_eq!(browser.texts("#images .card:has(image)").len(), 12);
}
