//! The typeface of every picture. It is embedded, so that no system font is needed.

use std::sync::Once;

use plotters::style::{FontDesc, FontFamily, FontStyle, register_font};

/// DejaVu Sans, with lines that are `pixels` high.
pub fn sans(pixels: f64) -> FontDesc<'static> {
    static REGISTER: Once = Once::new();
    let family = FontFamily::SansSerif;
    REGISTER.call_once(|| {
        let registered = register_font(family.as_str(), FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the embedded font is a TrueType file");
    });
    FontDesc::new(family, pixels, FontStyle::Normal)
}
