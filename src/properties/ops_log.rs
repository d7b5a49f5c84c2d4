//! `ops.jsonl`, which a crash or an editor can leave with lines that are not rows.

use proptest::collection::{btree_map, vec};
use serde_json::Value;

use super::{for_all, for_all_mutations};
use crate::config::Paths;
use crate::model::record::{Map, to_map};
use crate::store::ops::{Log, Tail};

/// How much of the file the log reads at a time when it goes backwards.
const BLOCK_BYTES: usize = 64 << 10;

#[test]
fn every_reader_of_the_ops_log_finds_just_the_lines_that_are_rows() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::created_in(home.path());
    let log = Log::new(&paths);
    let file = paths.state().join(Log::FILE);
    let assert_readers_find = |text: &str, mut rows: Vec<Map>| {
        std::fs::write(&file, "").unwrap();
        let mut tail = Tail::from_end(log.clone());
        // A last line of blanks puts the edge of a block at some place in the text.
        let bytes_in_last_block = text.bytes().map(usize::from).sum::<usize>() % (text.len() + 1);
        let blanks = " ".repeat(BLOCK_BYTES - bytes_in_last_block - 2);
        std::fs::write(&file, format!("{text}\n{blanks}\n")).unwrap();
        assert_eq!(tail.new_rows(), rows);
        assert_eq!(log.forward(0, 0).unwrap().0, rows);
        rows.reverse();
        assert_eq!(log.page(None, 99, &[], |_| true).unwrap(), Some(rows));
    };

    for_all(vec(btree_map("[a-z]{1,6}", "(?s).{0,12}", 1..4), 1..5), |records| {
        let rows: Vec<Map> = records.iter().map(to_map).collect();
        let lines: Vec<String> = rows.iter().map(|row| Value::Object(row.clone()).to_string()).collect();
        assert_readers_find(&lines.join("\n"), rows);
    });

    let samples = &["{\"id\":\"K7M2QX\",\"exit\":0}\n{\"id\":\"X876GX\",\"argv\":[\"é\"]}\n{\"id\":\"4W7N8W\"}\n"];
    for_all_mutations(samples, |text| {
        let rows = text.split('\n').filter_map(|line| serde_json::from_str(line).ok()).collect();
        assert_readers_find(text, rows);
    });
}
