//! Tables of labels, as people save them.

use proptest::prelude::*;

use super::*;
use crate::data::Origin;
use crate::data::source::targets::Targets;
use crate::data::table::{Table, labels, roles};

const CLEAN: &str =
    "fname,labels,is_valid\na.png,café dog,False\nb.png,dog,False\nc.png,café,True\nd.png,,True\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let folder = Folder::with_table(CLEAN);
    let clean = folder.open(MULTI);
    assert_eq!(clean.joined_labels(), ["café+dog", "dog", "café", ""]);
    assert_eq!(clean.names(&clean.valid), ["c.png", "d.png"]);

    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let each_line = |edit: fn(usize, &str) -> String| {
        CLEAN.lines().enumerate().map(|(n, line)| edit(n, line) + "\n").collect::<String>()
    };
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("semicolons", CLEAN.replace(',', ";").into()),
        ("tabs", CLEAN.replace(',', "\t").into()),
        ("a byte-order mark", format!("\u{feff}{CLEAN}").into()),
        ("UTF-16", utf16(format!("\u{feff}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n")))),
        ("Windows-1252", encoding_rs::WINDOWS_1252.encode(CLEAN).0.into()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("blank rows", CLEAN.replace('\n', "\n\n,,\n  \n").into()),
        ("a title", format!("Holiday photos, by Ann,\n\n{CLEAN}").into()),
        ("export details", format!("sep=,\nFile,labels.xlsx\nRows,4\n{CLEAN}").into()),
        (
            "other headers",
            CLEAN.replace("fname,labels,is_valid", "File Name , LABELS,Is Valid").into(),
        ),
        (
            "an index",
            each_line(|n, line| if n == 0 { format!(",{line}") } else { format!("{n},{line}") })
                .into(),
        ),
        (
            "quotes after spaces",
            each_line(|_, line| format!("\"{}\"", line.replace(',', "\", \""))).into(),
        ),
        ("trailing separators", each_line(|_, line| format!("{line},,")).into()),
        ("decomposed accents", CLEAN.replacen('é', "e\u{301}", 1).into()),
        ("no extensions", CLEAN.replace(".png", "").into()),
        ("another case", CLEAN.replace("a.png", "A.PNG").into()),
    ];
    for (form, bytes) in forms {
        folder.write("train.csv", bytes);
        assert_eq!(folder.open(MULTI).digest(), clean.digest(), "{form}");
    }
}

#[test]
fn a_guessed_encoding_is_named() {
    let warnings = |table: &[u8]| {
        Folder::with_table(table)
            .open(MULTI)
            .reported(ProblemKind::GuessedEncoding, Severity::Warning)
    };
    assert!(warnings(CLEAN.as_bytes()).is_empty());
    assert_says(
        &warnings(&encoding_rs::WINDOWS_1252.encode(CLEAN).0).concat(),
        &["train.csv:2: read as windows-1252, which gives `café`"],
    );
}

#[test]
fn bytes_that_contradict_the_byte_order_mark_are_refused() {
    let appended = ["\u{feff}".as_bytes(), CLEAN.as_bytes(), b"e.png,caf\xe9,0\n"].concat();
    assert_says(
        &Folder::with_table(appended).refusal(MULTI),
        &["train.csv is not UTF-8 throughout"],
    );
}

#[test]
fn a_table_past_its_limits_is_refused() {
    let folder = Folder::with_table(format!("fname,labels\n{}", "a,x\n".repeat(2_000_001)));
    assert_says(
        &folder.refusal(MULTI),
        &["train.csv:2000002: the table passes the limit of 2000000 rows"],
    );
    let table = fs::File::create(folder.place("train.csv")).unwrap();
    table.set_len((256 << 20) + 1).unwrap();
    assert_says(&folder.refusal(MULTI), &["the limit of 256 MB"]);
}

#[test]
fn a_list_keeps_the_commas_and_quotes_of_its_labels() {
    let cell = r#"['tench, Tinca', "men's", 7]"#;
    assert_eq!(labels::read(cell, None).unwrap(), ["7", "men's", "tench, Tinca"]);
}

#[test]
fn is_valid_is_read_strictly() {
    for (yes, no) in
        [("True", "False"), ("TRUE", "FALSE"), ("1", "0"), ("yes", "no"), ("valid", "train")]
    {
        let dataset =
            Folder::with_table(CLEAN.replace("True", yes).replace("False", no)).open(MULTI);
        assert_eq!((dataset.train, dataset.valid), (vec![0, 1], vec![2, 3]), "{yes}");
    }
    let table = "fname,labels,is_valid\r\n\r\na.png,x,0\r\nb.png,x,maybe\r\n\r\n\r\nc.png,x,\r\nd.png,x,1\r\n";
    let refusal = Folder::with_table(table).refusal(MULTI);
    assert_says(
        &refusal,
        &["train.csv:4: column `is_valid` is `maybe`", "train.csv:7: column `is_valid` is blank"],
    );
}

#[test]
fn an_empty_cell_leaves_a_single_label_image_unlabelled() {
    let dataset = Folder::with_table(CLEAN).open(SINGLE);
    assert_eq!(dataset.counts(), [2, 1, 0, 1]);
    assert_says(
        &dataset.reported(ProblemKind::Unlabelled, Severity::Warning).concat(),
        &["train.csv:5: `d.png` has no label"],
    );
}

#[test]
fn labels_stay_text_and_count_once() {
    let dataset =
        Folder::with_table("fname,labels\na.png,  NA   007 NA\nb.png,猫 7 =1+1\nc.png,NA 007\n")
            .open(MULTI);
    assert_eq!(dataset.joined_labels(), ["007+NA", "7+=1+1+猫", "007+NA"]);
}

#[test]
fn labels_may_be_joined_by_any_delimiter() {
    let expected = ["car+traffic light", "car", "traffic light"];
    for mark in [",", "; ", "|"] {
        let folder = Folder::with_table(format!(
            "fname,tags\na.png,\"traffic  light{mark}car\"\nb.png,car\nc.png,traffic light\n"
        ));
        assert_eq!(
            folder.open(&format!("{MULTI}\ntable.delimiter = '{}'", mark.trim())).joined_labels(),
            expected
        );
        assert_eq!(folder.recognised().unwrap().joined_labels(), expected);
    }
    for table in [
        "fname,car,traffic light\na.png,1,1\nb.png,1,0\nc.png,,TRUE\n",
        "fname,tags\na.png,\"['car', 'traffic light']\"\nb.png,['car']\nc.png,['traffic light']\n",
        "fname,tags\na.png,['car' 'traffic light']\nb.png,['car']\nc.png,['traffic light']\n",
    ] {
        let folder = Folder::with_table(table);
        assert_eq!(folder.open(MULTI).joined_labels(), expected);
        assert_eq!(folder.recognised().unwrap().joined_labels(), expected);
    }
}

#[test]
fn a_stray_mark_does_not_become_the_delimiter() {
    let table = "fname,labels\na.png,cat dog\nb.png,cat bird\nc.png,cat\nd.png,\"dog, bird\"\n";
    assert_says(
        &Folder::with_table(table).refusal(MULTI),
        &["train.csv:5: labels are joined by \",\" here and by \" \" on line 2"],
    );
    let broken_line = Folder::with_table(table.replace(", ", "\n")).open(MULTI);
    assert_eq!(broken_line.joined_labels(), ["cat+dog", "bird+cat", "cat", "bird+dog"]);
}

#[test]
fn a_config_spells_the_labels_that_it_names() {
    let folder = Folder::with_table("fname,CAT,Traffic Light\na.png,1,1\nb.png,1,0\n");
    let dataset = folder.open(&format!("{MULTI}\ntable.columns = ['cat', 'traffic_light']"));
    assert_eq!(dataset.joined_labels(), ["cat+traffic_light", "cat"]);
}

#[test]
fn the_wrong_delimiter_is_pointed_out() {
    let dataset = Folder::with_table("fname,labels\na.png,cat;dog\nb.png,cat\nc.png,cat\n")
        .open(&format!("{MULTI}\ntable.delimiter = ' '"));
    assert_says(
        &dataset.reported(ProblemKind::SimilarLabels, Severity::Warning)[0],
        &["train.csv:2", "delimiter = \";\""],
    );
}

#[test]
fn images_are_found_by_loose_names() {
    let folder = Folder::with_images([
        "photos/Day 1/a.b.png",
        "photos/Day 1/cafe\u{301}.JPEG",
        "photos/c.png",
        "other/z.png",
    ]);
    folder.write("train.csv", "fname,labels\nDay 1\\a.b,x\nday 1/café,x\n.\\c.png,x\n");
    let dataset = folder.open(MULTI);
    let files: Vec<_> =
        dataset.items.iter().map(|item| item.path.strip_prefix(folder.path()).unwrap()).collect();
    assert_eq!(
        files,
        ["photos/Day 1/a.b.png", "photos/Day 1/cafe\u{301}.JPEG", "photos/c.png"].map(Path::new)
    );
    assert!(dataset.reported(ProblemKind::UnlistedImage, Severity::Warning).is_empty());
}

#[test]
fn an_ambiguous_name_is_not_guessed() {
    let folder = Folder::with_images(["a.png", "a.jpg", "b.png", "c.png"]);
    folder.write("train.csv", "id,labels\na,x\nb,x\nc,x\n");
    assert_says(&folder.refusal(MULTI), &["train.csv:2: `a` could be any of `a.jpg`, `a.png`"]);
    assert_eq!(
        folder.open(&format!("{MULTI}\ntable.suffix = '.png'")).items[0].path,
        folder.path().join("a.png")
    );

    let folder =
        Folder::with_images(["colour/a.png", "colour/b.png", "masks/a.png", "masks/b.png"]);
    folder.write("train.csv", "fname,labels\na.png,x\nb.png,x\n");
    assert_says(&folder.refusal(MULTI), &["`colour`, `masks`", "data.table.folder"]);
    assert_eq!(
        folder.open(&format!("{MULTI}\ntable.folder = 'masks'")).items[0].path,
        folder.path().join("masks/a.png")
    );
}

#[test]
fn a_broken_table_is_refused_with_its_line() {
    let too_wide = format!("fname,labels\na.png{}\n", ",x".repeat(25_000));
    for (table, message) in [
        ("", "train.csv is empty"),
        ("fname,labels\n", "train.csv:1: the table has no rows"),
        ("a.png,cat\nb.png,dog\n", "train.csv:1: the table has no header"),
        ("fname,labels\na.png,cat,dog\nb.png,cat,dog\n", "train.csv:2: the row has 3 cells"),
        (
            "fname,labels,notes\na.png,cat,\"blurred\nb.png,dog,\n",
            "train.csv:2: a quote opens here",
        ),
        ("fname,labels\na.png,cat\n,dog\n", "train.csv:3: column `fname` names no image"),
        (
            "fname,cat,dog\na.png,1,0\nb.png,1,0\nc.png,?,1\n",
            "train.csv:4: column `cat`: `?` is neither",
        ),
        ("fname,cat,cat\na.png,1,0\n", "`cat` is among the target columns twice"),
        ("f\0n\0", "is not plain text"),
        (&too_wide, "train.csv:2: the table passes the limit of 25000 columns"),
    ] {
        assert_says(&Folder::with_table(table).refusal(MULTI), &[message]);
    }
    let refusal = Folder::with_table(CLEAN).refusal(&format!("{MULTI}\ntable.labels = 'tags'"));
    assert_says(
        &refusal,
        &["train.csv:1: there is no column `tags`; the columns are `fname`, `labels`, `is_valid`"],
    );
}

const PIECES: &str = "(fname,labels\n|fname;x;y\n|file\tx0\ty0\tprice\n)?\
    (a\\.png|fname|labels|is_valid|x|y|[,;\t|]|[,;\t]|\n|\n|[\"'\\[\\] ]|-?[0-9]{1,4}|[.,]|e|\\PC){0,60}";

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_gives_sound_annotations_or_an_error(text in PIECES) {
        let Ok(table) = Table::parse(&text, Origin::file(Path::new("t.csv"))) else { return Ok(()) };
        prop_assert!(table.rows.is_sorted_by(|above, below| table.origin_of(above).line < table.origin_of(below).line));
        let Ok(image) = roles::image(&table) else { return Ok(()) };
        for config in [MULTI, SINGLE, POINTS, VALUES] {
            let Ok(targets) = Targets::choose(&table, &toml::from_str(config).unwrap(), image) else { continue };
            for annotation in table.rows.iter().filter_map(|row| targets.read(row).ok()?) {
                prop_assert!(annotation.labels().iter().all(|label| !label.is_empty() && label.trim() == label));
                prop_assert!(annotation.labels().is_sorted_by(|a, b| a < b));
                prop_assert!(annotation.values().iter().all(|value| value.is_finite()));
                prop_assert!(config != POINTS || 2 * annotation.points().len() == targets.columns.len());
            }
        }
    }
}
