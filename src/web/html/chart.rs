//! Charts, as SVG. Their sizes are attributes, since the content policy allows no style in a page.

use maud::{Markup, html};

pub struct Column {
    pub value: f64,
    /// What it says when pointed at.
    pub title: String,
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// Columns side by side, of which the highest fills the height.
pub fn columns(name: &str, columns: &[Column]) -> Markup {
    let (highest, count) = (columns.iter().map(|column| column.value).fold(0.0, f64::max), columns.len() as f64);
    html! {
        svg.columns role="img" aria-label=(name) {
            @for (at, Column { value, title }) in columns.iter().enumerate().filter(|(_, column)| column.value > 0.0) {
                rect x=(percent(at as f64 + 0.1, count)) width=(percent(0.8, count))
                    y=(percent(highest - value, highest)) height=(percent(*value, highest)) {
                    title { (title) }
                }
            }
        }
    }
}

/// One bar, beside the number that it stands for.
pub fn bar(value: f64, largest: f64) -> Markup {
    html! { svg.bar aria-hidden="true" { rect width=(percent(value, largest)) height="100%" {} } }
}
