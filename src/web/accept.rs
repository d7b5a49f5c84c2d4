//! The forms that a handle's address has, and which of them a request wants.

use axum::http::header::{ACCEPT, HeaderMap};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Html,
    Markdown,
    Json,
    NQuads,
}

impl Format {
    /// In the order of preference, where a request has none.
    pub const ALL: [Self; 4] = [Self::Html, Self::Markdown, Self::Json, Self::NQuads];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Html => "text/html",
            Self::Markdown => "text/markdown",
            Self::Json => "application/json",
            Self::NQuads => "application/n-quads",
        }
    }

    /// Returns the form that `Accept` rates highest, unless it takes none of them.
    pub fn accepted(headers: &HeaderMap) -> Option<Self> {
        let accept = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or("*/*").to_ascii_lowercase();
        let rated = Self::ALL.into_iter().rev().filter_map(|format| Some((format.rating(&accept)?, format)));
        rated.filter(|((quality, _), _)| *quality > 0).max_by_key(|(rating, _)| *rating).map(|(_, format)| format)
    }

    /// Returns the quality in thousandths of the most exact range that has this form, and how exact that is.
    fn rating(self, accept: &str) -> Option<(u32, usize)> {
        let family = format!("{}/*", self.media_type().split('/').next()?);
        let rated = accept.split(',').filter_map(|range| {
            let mut pieces = range.split(';').map(str::trim);
            let name = pieces.next()?;
            let exactness = ["*/*", &family, self.media_type()].iter().position(|own| *own == name)?;
            let quality: f32 = pieces.find_map(|piece| piece.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
            Some(((quality * 1000.0) as u32, exactness))
        });
        rated.max_by_key(|(_, exactness)| *exactness)
    }
}

#[cfg(test)]
mod tests {
    use super::Format::*;
    use super::*;

    #[test]
    fn the_highest_quality_wins_and_then_the_most_exact_range() {
        for (accept, wanted) in [
            ("*/*", Some(Html)),
            ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", Some(Html)),
            ("application/json, text/plain, */*", Some(Json)),
            ("Text/Markdown; charset=utf-8", Some(Markdown)),
            ("text/html;q=0.2, application/n-quads;q=0.9", Some(NQuads)),
            ("text/*, text/html;q=0", Some(Markdown)),
            ("image/png", None),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]);
            assert_eq!(Format::accepted(&headers), wanted, "{accept}");
        }
    }
}
