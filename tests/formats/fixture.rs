//! Makes a fixture in a throwaway session, and writes it to standard output as a tar archive of `fixture/`.

mod sample;
#[path = "../support/mod.rs"]
mod support;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use sample::Sample;
use support::*;

/// Left out: what the server makes again as it starts, and git's sample hooks.
const PACK: &str = "tar --create --gzip --file /tmp/fixture/home.tar.gz --format posix --sort name \
    --pax-option delete=atime,delete=ctime --owner 0 --group 0 --numeric-owner \
    --exclude libexec --exclude '*-shm' --exclude '*.sample' .config/yog .local/share/yog .local/state shop kiosk";

/// All that the archive holds, with git's objects unpacked.
const CONTENTS: &str = r#"gzip -dc /tmp/fixture/home.tar.gz
    find "$HOME" -name objects -type d -execdir git --git-dir . cat-file --batch-all-objects --batch ';'"#;

fn main() -> ExitCode {
    session_main(Duration::from_secs(300), || {
        let yog = Yog::ready();
        let sample = Sample::make(&yog);
        let queries: String = sample.queries.iter().map(|query| format!("{}\n", json!(query))).collect();
        write("/tmp/fixture/queries.jsonl", queries);
        // The data must be as the queries saw it, and asking for the interface leaves rows.
        yog.stop_server();
        sh(PACK).ok();
        let contents = sh(CONTENTS).ok();
        for local in [env!("CARGO_MANIFEST_DIR"), &std::env::var("PATH").unwrap()] {
            assert_lacks(&contents, local);
        }
        write(
            "/tmp/fixture/interface.txt",
            String::from_iter(sample.interface(&yog).into_iter().map(|line| line + "\n")),
        );
        sh("tar --create --file /tmp/fixture.tar -C /tmp fixture").ok();
        std::io::stdout().write_all(&std::fs::read("/tmp/fixture.tar").unwrap()).unwrap();
    })
}
