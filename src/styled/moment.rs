//! Moments as people type them.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::model::time::Usec;

/// Reads the start of a span of time.
pub fn since(text: &str) -> Result<Usec, &'static str> {
    moment(text, Timestamp::now(), &TimeZone::system())
}

/// Reads the end of a span of time. A whole day is part of the span.
pub fn until(text: &str) -> Result<Usec, &'static str> {
    let (start, text) = (since(text)?, text.trim().to_lowercase());
    if !["today", "yesterday"].contains(&text.as_str()) && text != start.day().to_string() {
        return Ok(start);
    }
    let end = TimeZone::system().to_timestamp(start.day().to_datetime(Time::MAX));
    Ok(end.map_or(start, |end| Usec(end.as_microsecond())))
}

/// Reads a moment in the past. A time of day is the last one that there was.
fn moment(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Usec, &'static str> {
    let (text, local) = (text.trim().to_lowercase(), now.to_zoned_datetime(zone.clone()));
    let at = |time: DateTime| zone.to_timestamp(time).ok();
    let of_clock = || {
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.clone() };
        let time: Time = padded.parse().ok().filter(|_| padded.find(':') == Some(2))?;
        let day: Date = if time <= local.time() { local.date() } else { local.date().yesterday().ok()? };
        at(day.to_datetime(time))
    };
    let found = match text.as_str() {
        "today" => at(local.date().into()),
        "yesterday" => local.date().yesterday().ok().and_then(|day| at(day.into())),
        _ if let Ok(span) = text.parse::<Span>() => local.checked_sub(span.abs()).ok().map(|then| then.timestamp()),
        _ => of_clock().or_else(|| text.parse().ok()).or_else(|| at(text.parse().ok()?)),
    };
    match found {
        Some(time) if time <= now => Ok(Usec(time.as_microsecond())),
        Some(_) => Err("that is in the future"),
        None => Err("expected a time such as 12h, 3d, 22:00, yesterday or 2026-01-31"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_in_the_local_zone() {
        let (now, zone) =
            ("2026-03-10T08:30:00+02".parse().unwrap(), TimeZone::fixed(jiff::tz::Offset::from_hours(2).unwrap()));
        for (text, wanted) in [
            ("12h", "2026-03-09T20:30"),
            ("2 days ago", "2026-03-08T08:30"),
            ("1H30M", "2026-03-10T07:00"),
            (" Yesterday", "2026-03-09T00:00"),
            ("today", "2026-03-10T00:00"),
            ("22:00", "2026-03-09T22:00"),
            ("7:15", "2026-03-10T07:15"),
            ("2026-03-01", "2026-03-01T00:00"),
            ("2026-03-01 18:00", "2026-03-01T18:00"),
            ("2026-03-01T18:00:00Z", "2026-03-01T20:00"),
        ] {
            let wanted: Timestamp = format!("{wanted}+02").parse().unwrap();
            assert_eq!(moment(text, now, &zone), Ok(Usec(wanted.as_microsecond())), "{text}");
        }
        assert!(["12", "soon", "2027-01-01"].iter().all(|text| moment(text, now, &zone).is_err()));
    }
}
