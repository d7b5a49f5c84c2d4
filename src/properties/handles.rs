//! Handles, alone and in prose.

use proptest::sample::select;

use super::{for_all, for_all_mutations};
use crate::model::handle::Handle;
use crate::model::lookup::possible_handles;

#[test]
fn a_handle_is_read_in_any_spelling_and_only_from_a_text_that_has_it() {
    let brackets = select(&[("", ""), ("#", ""), ("[", "]"), ("[#", "]"), ("`", "`"), (" ", "\n")]);
    for_all(("[2-9ACDEFGHJKMNPQRTVWXYacdefghjkmnpqrtvwxy]{6}", brackets), |(word, (open, close))| {
        let written = format!("{open}{word}{close}");
        let handle: Handle = written.parse().unwrap();
        assert_eq!(handle.as_str(), word.to_ascii_uppercase());
        assert_eq!(possible_handles(&format!("see {written}, then stop")), [handle].into());
    });

    for_all_mutations(&["K7M2QX", "[#k7m2qx]", "see `K7M2QX` and X876GX."], |text| {
        for handle in text.parse::<Handle>().into_iter().chain(possible_handles(text)) {
            assert!(text.to_ascii_uppercase().contains(handle.as_str()));
            assert_eq!(handle.to_string().parse(), Ok(handle));
        }
    });
}
