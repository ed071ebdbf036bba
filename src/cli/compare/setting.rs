//! A setting's value in a table.

use toml::Value;

/// As `--set` takes it.
pub fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        // Six digits, since a rate between two others has rounding in its last.
        Value::Float(number) => match format!("{number:.5e}").parse::<f64>().unwrap_or(*number) {
            small if small != 0.0 && small.abs() < 1e-3 => format!("{small:e}"),
            number => number.to_string(),
        },
        // One rate stands for all layer groups.
        Value::Array(list)
            if list.len() > 1 && list.iter().all(|one| one.is_float() && *one == list[0]) =>
        {
            as_typed(&list[0])
        }
        Value::Array(list) => {
            format!("[{}]", list.iter().map(as_typed).collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}
