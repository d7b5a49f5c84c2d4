//! Ops rows as journal entries: each key `k` is the field `YOG_K`.

use log::Level;
use serde_json::Value;
use systemd_journal_logger::JournalLog;

use crate::model::op::{Op, Verb};
use crate::model::policy::Verdict;
use crate::model::record;
use crate::model::text::inert;

// These are the `MESSAGE_ID`s of the kinds of entry. `units/yog.catalog` explains each.
const ACTION: &str = "6d1f0b5a3c8e4d27a94b7e52c0f318d6";
const REFUSED_ACTION: &str = "b2c74e19f6a04853bd0a6c31e97f52a8";
const DRIVER_EXIT: &str = "0e93a7c45b2d41f6883e1d7ab6c5049f";
const JOB_EXIT: &str = "47c8d2e1b96f4a05a3d07e6c15f2b984";
const VERDICT: &str = "9a51e6f03d7b48c2b4e8a1c07d2f6635";

pub struct Sender(JournalLog);

impl Sender {
    /// Connects to journald, and fails if that does not listen.
    pub fn connect() -> std::io::Result<Self> {
        Ok(Self(JournalLog::empty()?.with_syslog_identifier("yog".into())))
    }

    pub fn send(self, op: &Op) -> std::io::Result<Self> {
        // The logger's Debug is the journal's "info", and its Info is "notice".
        let (id, level) = match (op.verb, op.exit) {
            (Verb::AgentExit, 0) => (DRIVER_EXIT, Level::Debug),
            (Verb::AgentExit, _) => (DRIVER_EXIT, Level::Error),
            (Verb::JobExit, _) => (JOB_EXIT, if op.failed() { Level::Warn } else { Level::Debug }),
            (Verb::Verdict, _) => match op.verdict {
                Some(Verdict::Refuse | Verdict::Diverged) => (VERDICT, Level::Warn),
                Some(Verdict::Hold | Verdict::Drifting) => (VERDICT, Level::Info),
                _ => (VERDICT, Level::Debug),
            },
            (_, 0) => (ACTION, Level::Debug),
            (_, _) => (REFUSED_ACTION, Level::Warn),
        };
        let field = |(key, value): (String, Value)| match value {
            Value::String(text) => (format!("YOG_{key}"), text),
            other => (format!("YOG_{key}"), other.to_string()),
        };
        let fields = record::to_map(op).into_iter().map(field).chain([("MESSAGE_ID".into(), id.into())]);
        let message = inert(&op.summary);
        let log = self.0.with_extra_fields(fields);
        log.journal_send(&log::Record::builder().level(level).target("yog").args(format_args!("{message}")).build())?;
        Ok(Self(log))
    }
}

/// Sends `log`'s messages to the journal. They are not rows, and have no `YOG_` fields.
pub fn install_logger() -> std::io::Result<()> {
    /// Passes on yog's own messages, and drops those of its libraries.
    struct Own(JournalLog);
    impl log::Log for Own {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("yog")
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                self.0.log(record);
            }
        }

        fn flush(&self) {}
    }
    log::set_max_level(log::LevelFilter::Debug);
    log::set_boxed_logger(Box::new(Own(Sender::connect()?.0))).map_err(std::io::Error::other)
}
