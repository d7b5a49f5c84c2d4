//! Names and ids, which end up in paths, refs and command lines.

use std::path::Path;

use proptest::collection::vec;

use super::{for_all, for_all_mutations};
use crate::model::name::{AgentId, AgentName, TaskId, WorkspaceName};
use crate::model::time::Usec;

pub const SAMPLES: &[&str] = &[
    "home",
    "my-work_2.0",
    "a.lock",
    "bl-1a2b",
    "20260101T000000Z-00000001",
    "20260101T000000Z-00000001-20260102T000001Z-000007d0",
];

#[test]
fn a_name_is_accepted_only_as_one_plain_part_of_a_path_and_of_a_ref() {
    for_all((r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,44}", r"(\.[0-9]{1,2})?"), |(word, version)| {
        let name = format!("{word}{version}");
        assert_eq!(name.parse::<WorkspaceName>().unwrap().as_str(), name);
        assert_eq!(name.parse::<AgentName>().unwrap().as_str(), name);
        assert_eq!(word.parse::<TaskId>().unwrap().as_str(), word);
    });

    for_all_mutations(SAMPLES, |text| {
        if text.parse::<AgentId>().is_ok() || text.parse::<WorkspaceName>().is_ok() || text.parse::<TaskId>().is_ok() {
            assert_eq!(Path::new(text).file_name(), Some(text.as_ref()));
            assert!(!text.starts_with('-'));
            assert!(gix::refs::FullName::try_from(format!("refs/heads/{text}")).is_ok());
        }
    });
}

#[test]
fn an_agent_id_gives_its_ancestors_and_its_time_and_is_never_a_name() {
    for_all(vec((0..4_000_000_000i64, 0..1_000_000_000i64), 1..4), |generations| {
        let mut parent: Option<AgentId> = None;
        for (second, nanos) in generations {
            let time = jiff::Timestamp::from_second(second).unwrap().strftime("%Y%m%dT%H%M%SZ");
            let text = match &parent {
                Some(parent) => format!("{parent}-{time}-{nanos:08x}"),
                None => format!("{time}-{nanos:08x}"),
            };
            let id: AgentId = text.parse().unwrap();
            assert_eq!(id.as_str(), text);
            assert_eq!(id.parent(), parent);
            assert_eq!(id.created(), Some(Usec(second * 1_000_000 + nanos / 1000)));
            assert!(text.parse::<AgentName>().is_err());
            parent = Some(id);
        }
    });

    for_all_mutations(SAMPLES, |text| {
        for id in std::iter::successors(text.parse().ok(), AgentId::parent) {
            assert_eq!(id.as_str().parse().as_ref(), Ok(&id));
            assert!(id.as_str().parse::<AgentName>().is_err());
            if let Some(time) = id.created() {
                assert_eq!(time.timestamp().as_microsecond(), time.0);
            }
        }
    });
}
