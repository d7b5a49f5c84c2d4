//! Cutting outside text to size, and making it safe to show.

use proptest::collection::vec;

use super::{for_all, for_all_mutations};
use crate::job::content::Content;
use crate::job::fold;
use crate::model::error::{Error, Kind};
use crate::model::limits::ERROR_BYTES;
use crate::model::text::{clip, inert, one_line, title};

fn folded(output: &str) -> String {
    let content = Content::from(output.as_bytes().to_vec());
    fold::show(&content, "K7M2QX".parse().unwrap()).unwrap().plain()
}

#[test]
fn short_plain_text_is_kept_and_any_other_is_cut_to_size_and_made_inert() {
    for_all(vec("[a-zé語🦀]{1,4}", 1..6), |words| {
        let line = words.join(" ");
        assert_eq!(clip(&line, line.len()), line);
        assert_eq!(clip(&format!("{line} and more"), line.len()), format!("{line}…"));
        assert_eq!(one_line(&words.join(" \n\t"), line.len()), line);
        assert_eq!(title(&format!("\n## {line}\nmore")), line);
        assert_eq!(inert(&format!("{line}\x1b\n")), format!("{line}␛\n"));
        assert_eq!(Error::new(Kind::Failed, line.clone()).message, line);
        assert_eq!(folded(&format!("> {line}")), format!("> {line}"));
    });

    for_all_mutations(&["## Fix  Vec<T> && <b>x\r\nmore", "数据库 🦀🦀 é\x1b[31m\u{9b}"], |text| {
        for bytes in [0, 1, 7, 20] {
            assert!(clip(text, bytes).len() <= bytes + '…'.len_utf8());
            assert!(one_line(text, bytes).len() <= bytes + '…'.len_utf8());
        }
        assert!(!title(text).contains('\n'));
        assert!(!inert(text).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        let long = text.repeat(200);
        assert!(folded(&long).len() < 3000);
        assert!(Error::new(Kind::Failed, long).message.len() <= ERROR_BYTES);
    });
}
