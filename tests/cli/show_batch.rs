//! `show-batch`.

use image::RgbImage;

use crate::sandbox::Sandbox;

fn picture(sandbox: &Sandbox, path: &str) -> RgbImage {
    image::open(sandbox.path(path)).unwrap().into_rgb8()
}

#[test]
fn it_draws_the_split_that_is_asked_for() {
    let sandbox = Sandbox::with_classes(24);
    for (flags, split) in [("", "train"), ("--valid", "valid")] {
        let shown = sandbox.json(&format!("show-batch --data data --count 1 {flags}"));
        assert_eq!(shown["picture"], "show-batch.png");
        let name = shown["images"][0].as_str().unwrap();
        assert!(name.starts_with(split), "{name}");
        let colour = picture(&sandbox, "show-batch.png")[(100, 100)].0;
        let brightest = (0..3).max_by_key(|&channel| colour[channel]).unwrap();
        assert!(name.contains(["red", "green", "blue"][brightest]), "{name}");
    }
}

#[test]
fn a_point_is_marked_on_the_feature_that_it_names() {
    let sandbox = Sandbox::with_corners(12);
    for seed in 0..3 {
        sandbox.ok(&format!("show-batch --data data --count 1 --out shown --set seed={seed}"));
        let picture = picture(&sandbox, "shown/show-batch.png");
        let is_marker = |[red, _, blue]: [u8; 3]| red == 0 && blue == 255;
        let marker: Vec<_> =
            (picture.enumerate_pixels()).filter(|(.., pixel)| is_marker(pixel.0)).collect();
        let (x, y, _) = marker[marker.len() / 2];
        // The fixture's four colours meet at the point.
        let mut around = [(x - 16, y - 16), (x + 16, y - 16), (x - 16, y + 16), (x + 16, y + 16)]
            .map(|at| (picture[at][0] > 110, picture[at][1] > 110));
        around.sort_unstable();
        assert_eq!(around, [(false, false), (false, true), (true, false), (true, true)]);
    }
}
