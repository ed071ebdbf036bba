//! Numbers as a reader expects them.

/// A share from 0 to 1. Halves round up, as they do in `page.js`.
pub fn percent(share: f64, decimals: usize) -> String {
    let unit = 10_f64.powi(decimals as i32);
    format!("{:.decimals$}%", (share * (100.0 * unit)).round() / unit)
}

/// A probability, which never claims to be certain.
pub fn chance(probability: f64) -> String {
    match probability {
        0.995.. => ">99%".into(),
        ..0.005 => "<1%".into(),
        _ => percent(probability, 0),
    }
}

/// With thousands set apart.
pub fn count(count: usize) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// Such as "1 image" or "2,510 images".
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Three significant digits, and more for a large whole number.
pub fn number(value: f64) -> String {
    let sign = if value < 0.0 { "-" } else { "" };
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e3 => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
        size @ 1e3..1e9 => format!("{sign}{}", count(size.round() as usize)),
        _ => format!("{value:.2e}"),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{seconds:.1} s"),
        whole @ 10..120 => format!("{whole} s"),
        whole @ 120..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}
