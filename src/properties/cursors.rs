//! Places in a transcript, and the cursors that Follow returns.

use proptest::prelude::any;

use super::{for_all, for_all_mutations};
use crate::model::follow::Cursor;
use crate::model::transcript::Place;

#[test]
fn a_cursor_or_a_place_reads_back() {
    for_all(
        any::<(u32, u32, u64, u32, u64, usize, u64)>(),
        |(entry, block, fingerprint, step, offset, length, hash)| {
            assert_eq!(format!("{entry}.{block}").parse(), Ok(Place { entry, block }));
            assert_eq!(entry.to_string().parse(), Ok(Place::end_of(entry)));
            let cursor = format!("{entry}.{block}:{fingerprint:x}:{step:x}:{offset:x}:{length:x}:{hash:x}");
            assert_eq!(cursor.parse::<Cursor>().unwrap().to_string(), cursor);
        },
    );

    for_all_mutations(&["12", "12.1", "3.1:8f0a11c2d3e4f567:2:1f4:a:cbf29ce484222325"], |text| {
        if let Ok(cursor) = text.parse::<Cursor>() {
            assert_eq!(cursor.to_string().parse(), Ok(cursor));
        }
        if let Ok(place) = text.parse::<Place>() {
            assert_eq!(text.parse(), Ok(Cursor::from(place)));
        }
    });
}
