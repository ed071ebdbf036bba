//! Which way up an image is. Broken metadata are no error, since a viewer shows it all the same.

use std::io::{BufRead, Seek};

use image::metadata::Orientation;
use roxmltree::{Document, Node};

const XMP_NAME: (&str, &str) = ("http://ns.adobe.com/tiff/1.0/", "Orientation");

/// EXIF takes precedence over XMP.
pub fn of(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> Orientation {
    // Many writers keep the prefix that belongs to JPEG, and `image` does not expect it.
    let exif = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
    let found = exif.and_then(Orientation::from_exif_chunk).or_else(|| of_xmp(xmp?));
    found.unwrap_or(Orientation::NoTransforms)
}

pub fn of_xmp(packet: &[u8]) -> Option<Orientation> {
    let text = str::from_utf8(packet).ok().filter(|text| text.contains(XMP_NAME.1))?;
    let document = Document::parse(text.trim_matches(['\0', ' ', '\n'])).ok()?;
    let value = |node: Node| {
        let text = node.attribute(XMP_NAME).or(node.text().filter(|_| node.has_tag_name(XMP_NAME)));
        Orientation::from_exif(text?.trim().parse().ok()?)
    };
    document.descendants().find_map(value)
}

/// A PNG may hold its metadata after its pixels, which this passes over without unpacking them.
pub fn of_png(file: impl BufRead + Seek) -> Option<Orientation> {
    let mut reader = png::Decoder::new(file).read_info().ok()?;
    reader.finish().ok()?;
    let info = reader.info();
    let xmp = info.utf8_text.iter().find(|chunk| chunk.keyword == "XML:com.adobe.xmp");
    let xmp = xmp.and_then(|chunk| chunk.get_text().ok());
    Some(of(info.exif_metadata.as_deref(), xmp.as_ref().map(String::as_bytes)))
}
