//! The reports of points and of values.

use serde_json::Value;

use super::{
    HOSTILE, assert_shows, assert_sorts, assert_sound, column, files_behind, open, train,
    train_hostile,
};
use crate::sandbox::{Sandbox, number};

const SECTIONS: &str = "Errors, Images";

/// Puts what `cells` makes of each row's index and targets in their place, under `header`.
fn retarget(sandbox: &Sandbox, header: &str, cells: impl Fn(usize, &str) -> String) {
    let table = sandbox.read("data/train.csv");
    let row = |(index, row): (usize, &str)| {
        let (name, rest) = row.split_once(',').unwrap();
        let (targets, is_valid) = rest.rsplit_once(',').unwrap();
        format!("{name},{},{is_valid}\n", cells(index, targets))
    };
    let rows: String = table.lines().skip(1).enumerate().map(row).collect();
    sandbox.write("data/train.csv", format!("fname,{header},is_valid\n{rows}"));
}

#[test]
#[ignore = "needs a browser"]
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
    assert!(sandbox.read("data/train.csv").contains(&format!("007.png,{x:.0},{y:.0},")));
    let predicted = sandbox.json("predict --run run data/images/007.png");
    for (axis, place) in drawn("prediction").into_iter().enumerate() {
        assert!((place - number(&predicted, &format!("/points/0/{axis}"))).abs() < 0.5);
    }
    assert_eq!(browser.texts(".scatter path").len(), 8);
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn points_carry_their_names_and_the_weakest_opens_its_worst_images() {
    let sandbox = Sandbox::with_corners(32);
    // Nothing in a picture tells where its tail is.
    let tail = |index: usize| format!("{},{}", 2 + index * 17 % 44, 2 + index * 11 % 36);
    retarget(&sandbox, "nose_x,nose_y,ear_x,ear_y,tail_x,tail_y", |index, _| {
        format!("24,20,25,20,{}", tail(index))
    });
    train(&sandbox, "--data data");
    let browser = open(&sandbox);

    let scores = sandbox.json("validate --run run");
    let points = scores["breakdown"].as_array().unwrap().iter();
    let error = |point: &Value| number(point, "/pixel_error");
    let weakest =
        points.max_by(|a, b| error(a).total_cmp(&error(b))).unwrap()["name"].as_str().unwrap();
    assert_eq!(browser.texts("#weakest .name"), [weakest]);
    browser.click("#weakest .open");
    let pixels = |told: &String| -> f64 {
        let rest = told.strip_prefix(&format!("{weakest}: off by ")).unwrap();
        rest.split(' ').next().unwrap().parse().unwrap()
    };
    let errors: Vec<_> = browser.texts("#subset .told").iter().map(pixels).collect();
    assert!(errors.len() == 8 && errors.iter().rev().is_sorted(), "{errors:?}");
    browser.click("#subset .close");

    let names = "#images .card:first-child .names text";
    let mut written = browser.texts(names);
    written.sort();
    assert_eq!(written, ["ear", "nose", "tail"]);
    let covers_another = "[...element.parentNode.querySelectorAll('text')].some(other => { \
        const [a, b] = [element.getBBox(), other.getBBox()]; return other != element && \
        a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 0.75 * a.height })";
    assert_eq!(browser.each("#images .names text", covers_another), [false; 24]);
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn a_value_is_named_in_the_headline_and_its_error_is_told_by_range() {
    let sandbox = Sandbox::with_prices(32);
    train_hostile(&sandbox, "price", "--data data");
    let browser = open(&sandbox);
    assert_shows(&browser, ".lead", &format!("predicts {HOSTILE} with a typical error of"));
    assert_shows(&browser, ".file", HOSTILE);
    assert_eq!(browser.texts(".scatter path").len(), 8);

    let ranges = browser.texts(".ranges tbody th");
    assert_eq!(ranges, ["100000 to under 150000", "500000 or more"]);
    let images = column(&browser, ".ranges", 2);
    let errors = column(&browser, ".ranges", 3);
    let squares = images.iter().zip(errors).map(|(images, error)| images * error * error);
    let rmse = number(&sandbox.json("validate --run run"), "/metrics/rmse");
    assert!(((squares.sum::<f64>() / 8.0).sqrt() / rmse - 1.0).abs() < 1e-5);
    let cheap = files_behind(&browser, ".ranges .open");
    assert_eq!(cheap.len() as f64, images[0]);
    let table = sandbox.read("data/train.csv");
    assert!(cheap.iter().all(|file| table.contains(&format!("{file},100"))), "{cheap:?}");

    browser.click("#training summary");
    assert_sorts(&browser, "#training", 2);
    assert_sound(&browser, &sandbox, SECTIONS);
}

#[test]
#[ignore = "needs a browser"]
fn several_values_are_compared_by_r2_and_one_that_never_varies_has_none() {
    let sandbox = Sandbox::with_prices(32);
    retarget(&sandbox, "price,luck,depth", |index, price| {
        let depth = if index % 4 == 3 { 2.5 } else { index as f64 + 0.5 };
        format!("{price},{}.25,{depth}", index * 7 % 11)
    });
    train(&sandbox, "--data data");
    let browser = open(&sandbox);
    assert_shows(&browser, ".lead", "how price, luck and depth vary");
    let scores = sandbox.json("validate --run run");
    let [price, luck] = [0, 1].map(|value| number(&scores, &format!("/breakdown/{value}/r2")));
    let order = if luck < price { ["luck", "price", "depth"] } else { ["price", "luck", "depth"] };
    assert_eq!(browser.texts("#weakest .name"), order[..1]);
    assert_eq!(browser.texts("#errors > .sortable tbody th"), order);
    assert_eq!(browser.texts("#errors > .sortable tr:last-child td")[0], "–");
    assert_eq!(browser.texts(".ranges").len(), 3);
    assert_eq!(files_behind(&browser, "#weakest .open").len(), 8);
    assert_sound(&browser, &sandbox, SECTIONS);
}
