//! `config.yaml`.

use std::time::{Duration, Instant};

use proptest::sample::select;

use super::{for_all, for_all_mutations};
use crate::config::{Config, Paths};

const SIZE_UNITS: &[(&str, u64)] = &[("", 1), ("k", 1 << 10), ("M", 1 << 20), ("mb", 1 << 20), (" GiB", 1 << 30)];
const TIME_UNITS: &[(&str, u64)] = &[("", 1), ("s", 1), ("m", 60), (" hours", 3600), ("d", 86400), ("w", 7 * 86400)];
const SWITCHES: &[(&str, bool)] = &[("true", true), ("On", true), ("\"yes\"", true), ("false", false), ("NO", false)];

#[test]
fn a_config_is_usable_or_is_refused_with_a_line() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::created_in(home.path());
    let load = |text: &str| Config::parse(text, &paths);

    let settings = (1..1000u64, select(SIZE_UNITS), select(TIME_UNITS), select(SWITCHES));
    for_all(settings, |(number, (size_unit, bytes), (time_unit, seconds), (switch, is_on))| {
        let text = format!(
            "jobs:\n  capture: {number}{size_unit}\nmonitor:\n  every: {number}{time_unit}\nsandbox:\n  network: {switch}\n"
        );
        let mut expected = load(&format!("sandbox:\n  network: {is_on}\n")).unwrap();
        expected.jobs.capture.0 = number * bytes;
        expected.monitor.every.0 = Duration::from_secs(number * seconds);
        assert_eq!(expected.general_guards(&paths).sandbox.network, is_on);
        assert_eq!(load(&text), Ok(expected));
    });

    for_all_mutations(&[include_str!("../config/file/full.yaml")], |text| match load(text) {
        Ok(config) => {
            for span in [config.model_calls.silence, config.monitor.every, config.fleet.sync_every] {
                assert!(Instant::now().checked_add(span.0).is_some());
            }
            assert!(config.jobs.capture.0 > 0 && config.ops.rotate_at.0 > 0);
        }
        Err(refusal) => {
            let line = refusal.message.split(':').nth(1).and_then(|line| line.parse::<usize>().ok());
            let last_line = text.split(['\n', '\r']).count() + 1;
            assert!(line.is_some_and(|line| line <= last_line), "{refusal}");
        }
    });
}
