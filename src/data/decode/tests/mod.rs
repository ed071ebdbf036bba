mod formats;

use std::io::{Cursor, Write};

use image::codecs::webp::WebPEncoder;
use image::{
    DynamicImage, GrayAlphaImage, ImageBuffer, ImageEncoder, Luma, LumaA, Rgb, Rgba, RgbaImage,
};
use jpeg_encoder::{ColorType, Encoder};

use super::*;
use crate::data::picture::as_size;

const OTHER_FORMATS: [ImageFormat; 5] =
    [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Tiff, ImageFormat::Gif];

/// Smooth enough for JPEG, and different under every turn and mirror.
fn scene(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        Rgb([(x * 255 / width) as u8, (y * 255 / height) as u8, 90])
    })
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn jpeg_as(
    colour: ColorType,
    samples: &[u8],
    (width, height): (u32, u32),
    set_up: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, 98);
    set_up(&mut encoder);
    encoder.encode(samples, width as u16, height as u16, colour).unwrap();
    bytes
}

fn jpeg(image: &RgbImage, set_up: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    jpeg_as(ColorType::Rgb, image, image.dimensions(), set_up)
}

/// A TIFF directory whose one entry is the orientation.
fn exif(orientation: u8) -> Vec<u8> {
    let entry = [0x12, 0x01, 3, 0, 1, 0, 0, 0, orientation, 0, 0, 0];
    [b"II*\0\x08\0\0\0\x01\0", &entry[..], &[0; 4]].concat()
}

fn turned_jpeg(image: &RgbImage, orientation: u8) -> Vec<u8> {
    jpeg(image, |encoder| encoder.add_exif_metadata(&exif(orientation)).unwrap())
}

/// Every file is named `.jpg`, whatever it holds.
fn read_at(bytes: &[u8], needed: impl FnOnce(Size) -> Size) -> Result<(ImageInfo, Picture)> {
    let file = tempfile::Builder::new().suffix(".jpg").tempfile().unwrap();
    file.as_file().write_all(bytes).unwrap();
    decode_at_least(file.path(), None, needed)
}

fn read(bytes: &[u8]) -> RgbImage {
    read_at(bytes, |full| full).unwrap().1.pixels
}

fn cause(bytes: &[u8]) -> String {
    read_at(bytes, |full| full).err().expect("an error").to_string()
}

#[track_caller]
fn assert_close(actual: &RgbImage, expected: &RgbImage, tolerance: u8) {
    assert_eq!(actual.dimensions(), expected.dimensions());
    let worst = actual.iter().zip(expected.iter()).map(|(a, b)| a.abs_diff(*b)).max();
    assert!(worst <= Some(tolerance), "differs by {worst:?}");
}

#[test]
fn formats_are_read_by_content() {
    let image = scene(16, 12);
    for format in OTHER_FORMATS {
        assert_eq!(read(&encoded(image.clone(), format)), image, "{format:?}");
    }
}

#[test]
fn every_exif_orientation_comes_out_upright() {
    let width = 40;
    let height = 24;
    let upright = scene(width, height);
    for orientation in 1..=8 {
        let (columns, rows) = if orientation < 5 { (width, height) } else { (height, width) };
        let stored = RgbImage::from_fn(columns, rows, |x, y| {
            let back_x = columns - 1 - x;
            let back_y = rows - 1 - y;
            let seen_at = [
                (x, y),
                (back_x, y),
                (back_x, back_y),
                (x, back_y),
                (y, x),
                (back_y, x),
                (back_y, back_x),
                (y, back_x),
            ];
            upright[seen_at[usize::from(orientation) - 1]]
        });
        let (info, picture) = read_at(&turned_jpeg(&stored, orientation), |full| full).unwrap();
        assert_eq!((info.width, info.height), (width, height));
        assert_close(&picture.pixels, &upright, 6);

        for prefix in [&b""[..], b"Exif\0\0"] {
            let mut webp = Vec::new();
            let mut encoder = WebPEncoder::new_lossless(&mut webp);
            encoder.set_exif_metadata([prefix, &exif(orientation)].concat()).unwrap();
            stored.write_with_encoder(encoder).unwrap();
            assert_eq!(read(&webp), upright);
        }
    }
}

#[test]
fn a_reduced_jpeg_keeps_its_geometry_in_every_orientation() {
    let centroid = |image: &RgbImage| {
        let mut sum = [0.0; 2];
        let mut mass = 0.0;
        for (x, y, pixel) in image.enumerate_pixels() {
            let weight = f64::from(pixel[0]);
            sum[0] += weight * (f64::from(x) + 0.5);
            sum[1] += weight * (f64::from(y) + 0.5);
            mass += weight;
        }
        sum.map(|sum| sum / mass)
    };
    // Neither side is a multiple of 8.
    let stored =
        RgbImage::from_fn(81, 49, |x, y| Rgb([255 * u8::from(x / 8 == 2 && y / 8 == 1); 3]));
    for orientation in 1..=8 {
        let file = turned_jpeg(&stored, orientation);
        let (_, reduced) = read_at(&file, |_| as_size((1, 1))).unwrap();
        assert_eq!(reduced.pixels.len(), 11 * 7 * 3);
        let [x, y] = centroid(&reduced.pixels);
        let found = [8.0 * (x - reduced.area.x), 8.0 * (y - reduced.area.y)];
        let expected = centroid(&read(&file));
        let distance = (found[0] - expected[0]).hypot(found[1] - expected[1]);
        assert!(distance < 0.5, "orientation {orientation}: {distance}");
    }
}

#[test]
fn sixteen_bits_are_rescaled() {
    let grey = ImageBuffer::from_fn(256, 1, |x, _| Luma([x as u16 * 257]));
    let colour = ImageBuffer::from_fn(256, 1, |x, _| Rgb([x as u16 * 257; 3]));
    let ramp = RgbImage::from_fn(256, 1, |x, _| Rgb([x as u8; 3]));
    for format in [ImageFormat::Png, ImageFormat::Tiff] {
        assert_eq!(read(&encoded(grey.clone(), format)), ramp);
        assert_eq!(read(&encoded(colour.clone(), format)), ramp);
    }
}

#[test]
fn transparency_is_composited_on_white() {
    let image = RgbaImage::from_fn(3, 1, |x, _| Rgba([200, 0, 100, [0, 128, 255][x as usize]]));
    for format in [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Tiff] {
        let pixels = read(&encoded(image.clone(), format)).into_raw();
        assert_eq!(pixels, [255, 255, 255, 227, 127, 177, 200, 0, 100]);
    }
    let grey = GrayAlphaImage::from_pixel(1, 1, LumaA([0, 51]));
    assert_eq!(read(&encoded(grey, ImageFormat::Png)).into_raw(), [204; 3]);
}

#[test]
fn a_palette_is_looked_up_with_its_transparency() {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&[1, 2, 3, 40, 50, 60][..]);
    encoder.set_trns(&[0][..]);
    encoder.write_header().unwrap().write_image_data(&[1, 0]).unwrap();
    assert_eq!(read(&file).into_raw(), [40, 50, 60, 255, 255, 255]);
}

#[test]
fn jpegs_of_every_kind_show_their_colours_at_any_size() {
    let image = scene(128, 96);
    let size = image.dimensions();
    let inks: Vec<u8> = image
        .pixels()
        .flat_map(|pixel| [255 - pixel[0], 255 - pixel[1], 255 - pixel[2], 51])
        .collect();
    let darkened = RgbImage::from_fn(size.0, size.1, |x, y| {
        Rgb(image[(x, y)].0.map(|level| (f32::from(level) * 0.8) as u8))
    });
    let greys: Vec<u8> = image.pixels().map(|pixel| pixel[0]).collect();
    let grey = RgbImage::from_fn(size.0, size.1, |x, y| Rgb([image[(x, y)][0]; 3]));
    let cases = [
        (jpeg(&image, |encoder| encoder.set_progressive(true)), &image),
        (jpeg(&image, |encoder| encoder.set_restart_interval(3)), &image),
        (jpeg_as(ColorType::Luma, &greys, size, |_| {}), &grey),
        (jpeg_as(ColorType::Cmyk, &inks, size, |_| {}), &darkened),
        (jpeg_as(ColorType::CmykAsYcck, &inks, size, |_| {}), &darkened),
    ];
    for (file, expected) in cases {
        assert_close(&read(&file), expected, 6);
        let (_, quarter) = read_at(&file, |_| as_size((32, 24))).unwrap();
        assert_close(&quarter.pixels, &image::imageops::thumbnail(expected, 32, 24), 8);
    }
}

#[test]
fn a_file_cut_anywhere_fails_or_loses_no_pixel() {
    let image = RgbImage::from_fn(24, 16, |x, y| Rgb([(x * y * 37 % 200) as u8, 30, 90]));
    let mut files = OTHER_FORMATS.map(|format| encoded(image.clone(), format)).to_vec();
    files.push(jpeg(&image, |_| {}));
    files.push(jpeg(&image, |encoder| encoder.set_progressive(true)));
    files.push(jpeg(&image, |encoder| encoder.set_restart_interval(2)));
    files.push(jpeg(&image, |encoder| encoder.set_optimized_huffman_tables(true)));
    for (index, file) in files.iter().enumerate() {
        let whole = read(file);
        let cut = tempfile::NamedTempFile::new().unwrap();
        cut.as_file().write_all(file).unwrap();
        for length in (0..file.len()).rev() {
            cut.as_file().set_len(length as u64).unwrap();
            let full = decode_at_least(cut.path(), None, |full| full);
            let reduced = decode_at_least(cut.path(), None, |_| Size::square(1));
            assert_eq!(full.is_ok(), reduced.is_ok(), "file {index} at {length}");
            if let Ok((_, picture)) = full {
                assert!(picture.pixels == whole, "file {index} at {length} of {}", file.len());
            }
        }
        let cause = cause(&file[..file.len() * 3 / 4]);
        assert!(cause.contains("truncated"), "file {index}: {cause}");
    }
}

#[test]
fn a_jpeg_whose_end_is_lost_is_not_filled_in() {
    let file = jpeg(&scene(40, 24), |_| {});
    let start = &file[..file.len() - 50];
    let end = &file[file.len() - 2..];
    for filler in [&[0; 5000], end] {
        assert!(cause(&[start, filler].concat()).contains("truncated"));
    }
}

#[test]
fn a_jpeg_with_harmless_oddities_opens() {
    let file = jpeg(&scene(40, 24), |_| {});
    let (body, end) = file.split_at(file.len() - 2);
    // The start marker and the JFIF segment.
    let (start, rest) = file.split_at(20);
    let oddities = [
        body.to_vec(),
        [&file, &b"a video or a second picture"[..]].concat(),
        [body, &[1, 2, 3, 4, 5, 6], end].concat(),
        [start, &[1, 2, 3, 4, 5, 6], rest].concat(),
        [start, b"\xFF\xE1\0\x0CExif\0\0junk", rest].concat(),
    ];
    for odd in oddities {
        assert_eq!(read(&odd), read(&file));
    }
}

#[test]
fn unreadable_files_are_named_for_what_they_are() {
    assert_eq!(cause(b""), "the file is empty");
    assert!(cause(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic").contains("HEIC file is damaged"));
    assert!(cause(b"\0\0\0\x1cftypavif\0\0\0\0avifmif1").starts_with("AVIF"));
    assert!(cause(b"<html>404</html>").contains("not a JPEG"));
    let folder = tempfile::tempdir().unwrap();
    let missing = thumbnail(&folder.path().join("none.jpg"), 8, None).unwrap_err();
    assert_eq!(missing.to_string(), "the file is missing");
}

#[test]
fn a_huge_image_is_refused_from_its_header() {
    let mut jpeg = jpeg(&scene(8, 8), |_| {});
    let frame = jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    jpeg[frame + 5..frame + 9].copy_from_slice(&[20_000u16.to_be_bytes(); 2].concat());
    let mut png = Vec::new();
    let mut writer = png::Encoder::new(&mut png, 20_000, 20_000).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0]).unwrap();
    drop(writer);
    for file in [jpeg, png] {
        assert!(cause(&file).contains("20000 by 20000 pixels, over the limit of 256 megapixels"));
    }
}

#[test]
fn the_digest_follows_the_picture_and_not_its_metadata() {
    let digest = |file: &[u8]| read_at(file, |full| full).unwrap().0.digest;
    let image = scene(16, 12);
    let plain = digest(&jpeg(&image, |_| {}));
    assert_eq!(plain, digest(&turned_jpeg(&image, 1)));
    assert_ne!(plain, digest(&turned_jpeg(&image, 3)));
    assert_ne!(plain, digest(&jpeg(&scene(16, 13), |_| {})));
    let png = digest(&encoded(image.clone(), ImageFormat::Png));
    assert_eq!(png, digest(&encoded(image, ImageFormat::Bmp)));
    assert_ne!(png, digest(&encoded(scene(12, 16), ImageFormat::Png)));
}
