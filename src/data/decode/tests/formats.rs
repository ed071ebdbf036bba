//! The formats and metadata of microscopes, scanners and phones.

use ::tiff::encoder::{TiffEncoder, colortype};
use ::tiff::tags::Tag;
use dicom_core::{DataElement, PrimitiveValue, VR};
use dicom_dictionary_std::{tags, uids};
use dicom_object::{FileMetaTableBuilder, InMemDicomObject};

use super::*;

fn decoded(bytes: &[u8], range: Option<[f64; 2]>) -> Decoded {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().write_all(bytes).unwrap();
    let range = range.map(|ends| ends.try_into().unwrap());
    decode(file.path(), Contrast::Stated(range), |full| full).unwrap()
}

fn greys(decoded: &Decoded) -> Vec<u8> {
    decoded.picture.pixels.pixels().map(|pixel| pixel[0]).collect()
}

/// A page for each list of `samples`, with `tags` in place of the encoder's own.
fn tiff<C: colortype::ColorType>(
    width: u32,
    pages: &[&[C::Inner]],
    tags: &[(Tag, &[u16])],
) -> Vec<u8>
where
    [C::Inner]: ::tiff::encoder::TiffValue,
{
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    for samples in pages {
        let mut page = encoder.new_image::<C>(width, 1).unwrap();
        tags.iter().for_each(|&(tag, value)| page.encoder().write_tag(tag, value).unwrap());
        page.write_data(samples).unwrap();
    }
    bytes.into_inner()
}

#[test]
fn floats_and_signed_numbers_follow_the_range() {
    let floats = tiff::<colortype::Gray32Float>(4, &[&[0.0, 100.0, 255.0, f32::NAN]], &[]);
    assert_eq!(greys(&decoded(&floats, Some([0.0, 255.0]))), [0, 100, 255, 0]);
    let fractions = tiff::<colortype::Gray32Float>(2, &[&[0.2, 0.4]], &[]);
    assert_eq!(greys(&decoded(&fractions, None)), [51, 102]);
    let signed = tiff::<colortype::GrayI16>(3, &[&[-2000, 0, 2000]], &[]);
    assert_eq!(greys(&decoded(&signed, Some([-1000.0, 1000.0]))), [0, 128, 255]);
}

#[test]
fn no_range_changes_a_digest() {
    for samples in [[0, 9], [0, 20_000]] {
        let file = tiff::<colortype::Gray16>(2, &[&samples], &[]);
        let other = tiff::<colortype::Gray16>(2, &[&samples.map(|it| it * 2)], &[]);
        let digest = decoded(&file, None).info.digest;
        assert_eq!(digest, decoded(&file, Some([0.0, 9.0])).info.digest);
        assert_ne!(digest, decoded(&other, None).info.digest);
    }
}

#[test]
fn pages_bands_and_odd_alpha_are_remarked_on() {
    let pages = decoded(&tiff::<colortype::Gray8>(1, &[&[10], &[20], &[30]], &[]), None);
    assert_eq!(
        (greys(&pages), pages.remarks),
        (vec![10], vec!["only the first of its 3 pages is used".into()])
    );

    for (photometric, extra) in [(1, &[0, 0, 0][..]), (2, &[0])] {
        let tags =
            [(Tag::PhotometricInterpretation, &[photometric][..]), (Tag::ExtraSamples, extra)];
        let bands =
            decoded(&tiff::<colortype::RGBA8>(2, &[&[1, 2, 3, 4, 5, 6, 7, 8]], &tags), None);
        assert_eq!(bands.picture.pixels.into_raw(), [1, 2, 3, 5, 6, 7]);
        assert!(bands.remarks[0].starts_with("of its 4 bands only the first three"));
    }

    let remarks = |alpha| {
        let image = RgbaImage::from_fn(2, 1, |x, _| Rgba([9, 9, 9, [90, alpha][x as usize]]));
        decoded(&encoded(image, ImageFormat::Png), None).remarks.concat()
    };
    assert!(remarks(200).contains("nowhere opaque") && remarks(255).is_empty());
}

#[test]
fn premultiplied_alpha_is_not_multiplied_again() {
    let file = tiff::<colortype::RGBA8>(
        2,
        &[&[100, 0, 50, 128, 0, 0, 0, 0]],
        &[(Tag::ExtraSamples, &[1])],
    );
    assert_eq!(read(&file).into_raw(), [227, 127, 177, 255, 255, 255]);
}

#[test]
fn orientation_is_found_in_xmp_and_after_a_pngs_pixels() {
    let stored = scene(40, 24);
    let upright = image::imageops::rotate90(&stored);
    let xmp = |body: &str| {
        format!(
            "<x:xmpmeta xmlns:x='adobe:ns:meta/' xmlns:t='http://ns.adobe.com/tiff/1.0/'>{body}</x:xmpmeta>"
        )
    };
    for body in ["<x:D t:Orientation='6'/>", "<t:Orientation>6</t:Orientation>"] {
        let segment = [&b"http://ns.adobe.com/xap/1.0/\0"[..], xmp(body).as_bytes()].concat();
        let file = jpeg(&stored, |encoder| encoder.add_app_segment(1, segment).unwrap());
        assert_close(&read(&file), &upright, 6);
    }
    let text =
        [&b"XML:com.adobe.xmp\0\0\0\0\0"[..], xmp("<x:D t:Orientation='6'/>").as_bytes()].concat();
    for (chunk, content) in [(png::chunk::eXIf, exif(6)), (png::chunk::iTXt, text)] {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 40, 24);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header().unwrap();
        writer.write_image_data(&stored).unwrap();
        writer.write_chunk(chunk, &content).unwrap();
        writer.finish().unwrap();
        assert_eq!(read(&file), upright);
    }
}

#[test]
fn pnm_is_read_and_a_sliver_refused_from_its_header() {
    assert_eq!(read(b"P6 1 1 255\n\x01\x02\x03").into_raw(), [1, 2, 3]);
    assert_eq!(read(b"P2\n# grey\n1 1\n255\n7\n").into_raw(), [7; 3]);
    assert!(cause(b"P5 65536 1 255\n").contains("over the limit of 65535 for a side"));
}

fn dicom(photometric: &str, frames: &str, pixels: &[u16]) -> Vec<u8> {
    let number = |tag, number: u16| DataElement::new(tag, VR::US, PrimitiveValue::from(number));
    let object = InMemDicomObject::from_element_iter([
        number(tags::SAMPLES_PER_PIXEL, 1),
        DataElement::new(tags::PHOTOMETRIC_INTERPRETATION, VR::CS, photometric),
        DataElement::new(tags::NUMBER_OF_FRAMES, VR::IS, frames),
        number(tags::ROWS, 1),
        number(tags::COLUMNS, 2),
        number(tags::BITS_ALLOCATED, 16),
        number(tags::BITS_STORED, 12),
        number(tags::HIGH_BIT, 11),
        number(tags::PIXEL_REPRESENTATION, 0),
        DataElement::new(tags::RESCALE_INTERCEPT, VR::DS, "-1000"),
        DataElement::new(tags::RESCALE_SLOPE, VR::DS, "2"),
        DataElement::new(tags::PIXEL_DATA, VR::OW, PrimitiveValue::U16(pixels.into())),
    ]);
    let meta = FileMetaTableBuilder::new()
        .transfer_syntax(uids::EXPLICIT_VR_LITTLE_ENDIAN)
        .media_storage_sop_class_uid(uids::CT_IMAGE_STORAGE)
        .media_storage_sop_instance_uid("1.2");
    let mut bytes = Vec::new();
    object.with_meta(meta).unwrap().write_all(&mut bytes).unwrap();
    bytes
}

#[test]
fn dicom_is_calibrated_and_shown_the_right_way_round() {
    let range = Some([0.0, 255.0]);
    let plain = dicom("MONOCHROME2", "1", &[505, 600]);
    assert_eq!(greys(&decoded(&plain, range)), [10, 200]);
    assert_eq!(
        greys(&decoded(&dicom("MONOCHROME1", "1", &[4095 - 505, 4095 - 600]), range)),
        [10, 200]
    );
    let film = decoded(&dicom("MONOCHROME2", "2", &[505, 600, 0, 0]), range);
    assert_eq!((greys(&film), film.remarks.len()), (vec![10, 200], 1));
    assert!(cause(&plain[..plain.len() - 2]).contains("truncated"));
    // The pixels' length comes just before them.
    let boastful =
        [&plain[..plain.len() - 8], &[0, 0, 0, 0xF0], &plain[plain.len() - 4..]].concat();
    assert!(cause(&boastful).contains("longer than the file"));
}

#[test]
fn heic_is_read_upright_and_whole_or_not_at_all() {
    let file = include_bytes!("../../../../tests/fixtures/turned.heic");
    assert_close(&read(file), &scene(96, 64), 6);
    let whole = read(file);
    let cuts = (20..file.len()).step_by(7).map(|length| read_at(&file[..length], |full| full));
    assert!(cuts.flatten().all(|(_, picture)| picture.pixels == whole));
    assert!(cause(&file[..file.len() * 3 / 4]).contains("truncated"));
}
