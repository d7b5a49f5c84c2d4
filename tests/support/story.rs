//! The main job: a repository with a failing test, and the script of a model that fixes it.

use serde_json::json;

use super::{Reply, Repo, Request, bash, call, say};

pub const GOAL: &str = "Make the failing test pass";
pub const RUN_TESTS: &str = "sh test.sh";

const CODE: &str = "is_leap() {\n    [ $(($1 % 4)) = 0 ]\n}\n";
const TEST: &str = r#". ./leap.sh
check() {
    if is_leap "$1"; then got=leap; else got=common; fi
    [ "$got" = "$2" ] || { echo "FAIL: $1 is a $2 year"; exit 1; }
}
check 2024 leap; check 2023 common; check 2000 leap; check 1900 common
echo "ok: 4 years checked"
"#;
const PATCH: &str = "*** Begin Patch
*** Update File: leap.sh
 is_leap() {
-    [ $(($1 % 4)) = 0 ]
+    [ $(($1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0))) = 1 ]
 }
*** End Patch";

pub fn repository() -> Repo {
    Repo::with("calendar", &[("leap.sh", CODE), ("test.sh", TEST), ("AGENTS.md", "Run the tests with `sh test.sh`.\n")])
}

/// Each step follows from the last tool's real result, so the story ends well only if the tools work.
pub fn script(request: &Request) -> Reply {
    match request.results().last() {
        None => say("I'll run the tests first.").then(bash(RUN_TESTS)),
        Some(result) if result.contains("ok: 4 years") => {
            say("Fixed: a century is a leap year only if 400 divides it.")
        }
        Some(result) => match request.round() {
            1 if result.contains("FAIL: 1900") => call("read_file", json!({"path": "leap.sh"})),
            2 if result.contains("% 4") => {
                say("It forgets the centuries.").then(call("apply_patch", json!({"input": PATCH})))
            }
            3 => bash(RUN_TESTS),
            _ => say(&format!("I give up. The last result was: {result}")),
        },
    }
}
