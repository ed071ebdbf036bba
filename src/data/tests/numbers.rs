//! Tables of points and of values, and BIWI's poses.

use super::*;

fn values(dataset: &Dataset) -> Vec<f64> {
    dataset.annotations().into_iter().flat_map(Annotation::values).copied().collect()
}

#[test]
fn points_read_the_same_with_a_decimal_comma() {
    for table in [
        "fname,x,y\na.png,10.5,20.125\nb.png,3,4.0\n",
        "fname;X;Y\na.png;10,5;20,125\nb.png;3;4,0\n",
        "y,x,fname\n\"20,125\",\"10,5\",a.png\n4,3,b.png\n",
    ] {
        assert_eq!(
            Folder::with_table(table).open(POINTS).points(),
            [[Some([10.5, 20.125])], [Some([3.0, 4.0])]]
        );
    }
}

#[test]
fn three_decimals_are_not_thousands_of_pixels() {
    for table in [
        "fname;x;y\na.png;10.500;20.125\nb.png;3.000;4.000\n",
        "fname;x;y\na.png;10,500;20,125\nb.png;3,000;4,000\n",
    ] {
        assert_eq!(Folder::with_table(table).open(POINTS).points()[0], [Some([10.5, 20.125])]);
    }
}

#[test]
fn points_are_in_the_order_of_their_numbers() {
    let folder = Folder::with_table("fname,x10,x2,y10,y2\na.png,5,6,7,8\nb.png,5,6,7,8\n");
    assert_eq!(folder.open(POINTS).points()[0], [Some([6.0, 8.0]), Some([5.0, 7.0])]);
    let named = folder.open(&format!("{POINTS}\ntable.columns = ['x10', 'y10']"));
    assert_eq!(named.points()[0], [Some([5.0, 7.0])]);
    assert_says(
        &Folder::with_table("fname,x0,y0,x1\na.png,5,6,7\n").refusal(POINTS),
        &["`x1` has no column for its other axis"],
    );
}

#[test]
fn blank_and_outside_points_are_masked() {
    let table = "fname,eye_x,eye_y,ear_x,ear_y\na.png,,,5,6\nb.png,41,2,40,30\nc.png,3,n/a,0,0\nd.png,7,8,9,9\n";
    let dataset = Folder::with_table(table).open(POINTS);
    assert_eq!(
        dataset.points()[..3],
        [[None, Some([5.0, 6.0])], [None, Some([40.0, 30.0])], [None, Some([0.0, 0.0])]]
    );
    let warnings = dataset.reported(ProblemKind::MaskedPoint, Severity::Warning);
    assert_eq!(warnings.len(), 3);
    assert_says(&warnings[1], &["train.csv:3", "0 blank and 1 outside"]);
}

#[test]
fn points_on_another_scale_are_refused_with_the_likely_cause() {
    for (rows, line, cause) in [
        ("a.png,0.5,0.25\nb.png,1,0\n", "train.csv:2", "fractions"),
        ("a.png,5,5\nb.png,400,300\nc.png,80,20\n", "train.csv:3", "resized"),
        ("a.png,5,35\nb.png,20,38\n", "train.csv:2", "swapped"),
        ("a.png,,\nb.png,,\n", "train.csv:", "every training point is blank"),
    ] {
        assert_says(
            &Folder::with_table(format!("fname,x,y\n{rows}")).refusal(POINTS),
            &[line, cause],
        );
    }
}

#[test]
fn values_keep_their_units() {
    for table in [
        "fname,price,kg\na.png,250000,1.5\nb.png,1250000,-2.125\n",
        "fname,price,kg\na.png,\"250,000\",1.5\nb.png,\"1,250,000\",-2.125\n",
        "fname;price;kg\na.png;250.000;1,5\nb.png;1.250.000;\u{2212}2,125\n",
    ] {
        let dataset = Folder::with_table(table).recognised().unwrap();
        assert_eq!(dataset.columns, ["price", "kg"]);
        assert_eq!(values(&dataset), [250_000.0, 1.5, 1_250_000.0, -2.125]);
    }
}

#[test]
fn an_ambiguous_number_is_not_guessed() {
    let folder = Folder::with_table("fname;price\na.png;780\nb.png;1.234\n");
    assert_says(
        &folder.refusal(VALUES),
        &["train.csv:3", "`1.234` could be 1.234 or 1234", "data.table.decimal"],
    );
    assert_eq!(values(&folder.open(&format!("{VALUES}\ntable.decimal = ','"))), [780.0, 1234.0]);
    assert_eq!(values(&folder.open(&format!("{VALUES}\ntable.decimal = '.'"))), [780.0, 1.234]);
}

#[test]
fn every_bad_value_is_listed() {
    let folder = Folder::with_table("fname,price\na.png,\nb.png,inf\nc.png,3\nd.png,4\n");
    assert_says(
        &folder.refusal(VALUES),
        &["train.csv:2: column `price` has no value", "train.csv:3: column `price`: `inf` is not"],
    );
}

fn biwi() -> Folder {
    let folder =
        Folder::with_images(["01/frame_1_rgb.jpg", "01/frame_1_depth.png", "13/frame_2_rgb.png"]);
    folder.write("01/rgb.cal", "100 0 20\n0 100 15\n0 0 1\n");
    folder.write("13/rgb.cal", "200 0 10\r\n0 50 5\r\n0 0 1\r\n");
    for pose in ["01/frame_1_pose.txt", "13/frame_2_pose.txt"] {
        folder.write(pose, "1 0 0 \n0 1 0 \n0 0 1 \n\n50 -20 1000 \n");
    }
    folder
}

#[test]
fn each_biwi_folder_has_its_own_calibration() {
    let dataset = biwi().recognised().unwrap();
    assert_eq!(dataset.points(), [[Some([25.0, 13.0])], [Some([20.0, 4.0])]]);
    assert_eq!(dataset.names(&dataset.valid), ["13/frame_2_rgb.png"]);
}

#[test]
fn a_pose_of_depth_zero_is_refused() {
    let folder = biwi();
    folder.write("01/frame_1_pose.txt", "1 0 0\n0 1 0\n0 0 1\n\n0 0 0\n");
    folder.write("13/rgb.cal", "200 0 10\n");
    let refusal = folder.refusal("task = 'points'\nsource = 'biwi'");
    assert_says(
        &refusal,
        &["frame_1_pose.txt:5: the head's depth is 0", "rgb.cal: the file ends before"],
    );
}
