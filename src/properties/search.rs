//! Texts and queries for the full-text index, whose own query language must never show through.

use std::cell::RefCell;
use std::path::Path;

use super::{for_all, for_all_mutations};
use crate::model::handle::Handle;
use crate::model::lookup::HitKind;
use crate::store::search::{Index, Request, Subject, Text, Update};

#[test]
fn any_text_is_indexed_and_any_query_is_answered() {
    let index = RefCell::new(Index::open(Path::new(":memory:")).unwrap());
    let handle: Handle = "K7M2QX".parse().unwrap();
    let replace_note = |text: String| {
        let texts = vec![Text { kind: HitKind::Note, part: None, source: 0, text, is_prose: true }];
        let add = Update { handle, subject: Some(Subject::default()), texts };
        index.borrow_mut().apply(&[Update::removal(handle), add]).unwrap();
    };
    let search = |text: &str| -> Vec<Handle> {
        let hits = index.borrow().search(&Request { text, limit: 9, ..Request::default() }, None).unwrap();
        hits.iter().map(|hit| hit.handle).collect()
    };

    // The three words have no letter in common, so none is a form of another.
    for_all(("[a-f]{3,8}", "[g-m]{3,8}", "[n-r]{3,8}"), |(first, second, absent)| {
        replace_note(format!("{first} {second}"));
        assert_eq!(search(&second), [handle]);
        assert_eq!(search(&format!("\"{first} {second}\"")), [handle]);
        assert_eq!(search(&absent), []);
    });

    let samples = &["parse_config \"two words\" pars*", "a NEAR(b c) OR NOT text:^d", "修复数据库 Ошибка café"];
    for_all_mutations(samples, |text| {
        replace_note(format!("needle {text}"));
        assert!(search(text).len() <= 1);
        assert_eq!(search("needle"), [handle]);
    });
}
