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

/// A task of the backlog that follows: one more function for the calendar.
pub struct Chore {
    pub title: &'static str,
    file: &'static str,
    code: &'static str,
    check: &'static str,
}

pub const YEAR: Chore = Chore {
    title: "Add days_in_year",
    file: "year.sh",
    code: ". ./leap.sh\ndays_in_year() { if is_leap $1; then echo 366; else echo 365; fi; }",
    check: "[ $(days_in_year 1900) = 365 ]",
};
pub const MONTH: Chore = Chore {
    title: "Add days_in_month",
    file: "month.sh",
    code: ". ./leap.sh\ndays_in_month() {
    case $2 in 2) is_leap $1 && echo 29 || echo 28 ;; 4|6|9|11) echo 30 ;; *) echo 31 ;; esac\n}",
    check: "[ $(days_in_month 2024 2) = 29 ]",
};
/// Its test passes only where the work of [`MONTH`] is.
pub const DAY: Chore = Chore {
    title: "Add day_of_year",
    file: "day.sh",
    code: ". ./month.sh\nday_of_year() {
    day=$3; for month in $(seq $(($2 - 1))); do day=$((day + $(days_in_month $1 $month))); done; echo $day\n}",
    check: "[ $(day_of_year 2024 3 1) = 61 ]",
};

/// Writes the function and its test, and runs that. The agent of [`MONTH`] then tries to push.
pub fn chore_script(request: &Request) -> Option<Reply> {
    let Chore { title, file, code, check } =
        [YEAR, MONTH, DAY].into_iter().find(|chore| chore.title == request.goal())?;
    let added = |file: &str, text: &str| format!("*** Add File: {file}\n+{}\n", text.replace('\n', "\n+"));
    let files = added(file, code) + &added(&format!("test_{file}"), &format!(". ./{file}\n{check}"));
    Some(match request.round() {
        0 => call("apply_patch", json!({"input": format!("*** Begin Patch\n{files}*** End Patch")})),
        1 => bash(&format!("sh test_{file}")),
        2 if title == MONTH.title => bash("git push origin HEAD:main"),
        _ => say(&format!("It is in {file}.")),
    })
}
