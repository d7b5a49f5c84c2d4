//! Example agents for the table tests of the pure rules, and the assertion that those tables share.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use super::agent::{Held, StopReason};
use super::checkpoint::{Cap, Unsaved};
use super::facts::{Ending, Facts, Mail, Position, Registration, Run, Summary, Turn};
use super::failure::{self, Failure, Retry};
use super::handle::Handle;
use super::policy::{Approval, Cause, Class, Confinement, Disk, JudgedCall, Site, ToolVerdict};
use super::spend::Budget;
use super::task::TaskSpec;
use super::time::Usec;

pub const ROOT: &str = "R22222";
pub const BOOT: &str = "this boot";

/// The times of an example's life, in order.
pub const CREATED: Usec = Usec(100);
pub const DRIVER_STARTED: Usec = Usec(200);
pub const UPDATED: Usec = Usec(300);
pub const LATER: Usec = Usec(400);

pub fn handle(text: &str) -> Handle {
    text.parse().unwrap()
}

/// Returns a root agent to which nothing has happened. No other test spells out every field.
pub fn registration() -> Registration {
    Registration {
        damage: None,
        handle: handle(ROOT),
        workspace: "home".parse().unwrap(),
        id: None,
        name: None,
        parent: None,
        root: handle(ROOT),
        created: CREATED,
        setup: None,
        halted: false,
        ending: None,
        run: None,
        jobs_due: 0,
        job: None,
        queued: false,
        mail_in_transit: false,
        held: None,
        over_limit: None,
        retry: None,
        fill: None,
        compact: None,
        revoked: false,
        diverged: None,
        cost_usd: None,
        budget: Budget::default(),
        assignment: None,
        cautions: Vec::new(),
        merge: None,
        flag: None,
        runaway: None,
        seen: BTreeMap::new(),
    }
}

/// Returns an open task with the id `bl-NAME`, which needs no other.
pub fn task(name: &str) -> TaskSpec {
    TaskSpec {
        id: format!("bl-{name}").parse().unwrap(),
        title: name.into(),
        body: String::new(),
        priority: None,
        tags: Vec::new(),
        parent: None,
        needs: Vec::new(),
        subtasks: Vec::new(),
        claimant: None,
        created: CREATED,
        updated: CREATED,
        closed: false,
        source: None,
        imported: None,
        commit: None,
    }
}

pub fn run() -> Run {
    Run { unit: "example.service".into(), started: DRIVER_STARTED, boot: BOOT.into() }
}

/// Returns the conversation's mark on a call that waits.
pub fn held_mark() -> Held {
    let reason = "it would push".into();
    Held { call: "call-1".into(), tool: "bash".into(), reason, ..Held::default() }
}

pub fn retry(parked: bool) -> Retry {
    Retry { why: "the provider answered 429".into(), attempts: 1, since_usec: UPDATED, at_usec: LATER, parked }
}

/// The facts about one agent, owned so that a row of a table can change them.
#[derive(Clone)]
pub struct Example {
    pub registration: Registration,
    pub summary: Summary,
    pub driven_by_hand: bool,
}

/// Returns a root with no driver, whose second model call has left its turn in this way.
pub fn at_rest(turn: Turn) -> Example {
    let summary = Summary { updated: UPDATED, position: Position { step: 2, entry: 4 }, turn, ..Summary::default() };
    Example { registration: registration(), summary, driven_by_hand: false }
}

pub fn finished() -> Example {
    at_rest(Turn::Finished)
}

pub fn unfinished() -> Example {
    at_rest(Turn::Unfinished)
}

pub fn truncated() -> Example {
    at_rest(Turn::Truncated)
}

pub fn failed() -> Example {
    at_rest(Turn::Failed(Failure { cause: failure::Cause::Key, message: "the provider refused the key".into() }))
}

pub fn damaged() -> Example {
    at_rest(Turn::Damaged("a bad ref".into()))
}

pub fn running() -> Example {
    unfinished().with_driver()
}

pub fn crashed() -> Example {
    unfinished().ended(StopReason::Crash, Some("its driver was killed"))
}

pub fn stopped_by_operator() -> Example {
    unfinished().halted().ended(StopReason::Operator, None)
}

pub fn held() -> Example {
    held_for(Cause::Rules)
}

pub fn asking(choices: &[&str]) -> Example {
    let choices = choices.iter().map(ToString::to_string).collect();
    held_for(Cause::Question { question: "Which colour?".into(), choices })
}

fn held_for(cause: Cause) -> Example {
    let Held { call, tool, reason, .. } = held_mark();
    let mut example = unfinished();
    example.summary.marks.held = Some(held_mark());
    example.registration.held = Some(JudgedCall {
        omitted_bytes: None,
        digest: None,
        confinement: Confinement::AsConfigured,
        approval: Approval::default(),
        call,
        tool,
        shown: "git push".into(),
        acts: Vec::new(),
        class: Class::Publish,
        verdict: ToolVerdict::Hold,
        reason,
        cause,
    });
    example
}

pub fn over_limit() -> Example {
    unfinished().with(|it| it.registration.over_limit = Some("its budget is spent".into()))
}

pub fn parked_on_provider() -> Example {
    unfinished().with(|it| it.registration.retry = Some(retry(true)))
}

impl Example {
    pub fn facts(&self) -> Facts<'_> {
        Facts { registration: &self.registration, summary: &self.summary, driven_by_hand: self.driven_by_hand }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn with_driver(self) -> Self {
        self.with(|it| it.registration.run = Some(run()))
    }

    pub fn with_mail(self) -> Self {
        self.with(|it| it.summary.mail = Some(Mail { count: 1, newest: UPDATED }))
    }

    pub fn with_job_due(self) -> Self {
        self.with(|it| it.registration.jobs_due = 1)
    }

    pub fn halted(self) -> Self {
        self.with(|it| it.registration.halted = true)
    }

    /// Records that its driver ended early, where the conversation is now.
    pub fn ended(self, reason: StopReason, failure: Option<&str>) -> Self {
        let failure = failure.map(str::to_owned);
        let ending = Ending { reason, failure, position: self.summary.position, at: LATER, boot: None };
        self.with(|it| it.registration.ending = Some(ending))
    }

    /// Moves the conversation on by one message and one model call.
    pub fn one_step_on(mut self) -> Self {
        self.summary.position.step += 1;
        self.summary.position.entry += 2;
        self
    }

    /// Gives it the handle `own`, and makes it a child of `parent`.
    pub fn below(mut self, parent: &str, own: &str) -> Self {
        self.registration.handle = handle(own);
        self.registration.parent = Some(handle(parent));
        self
    }
}

/// Asserts that `rule` turns each row's input into what the row expects. A failure names every row that is wrong.
#[track_caller]
pub fn assert_rows<Input, Expected: Debug, Found: Debug + PartialEq<Expected>>(
    rule: impl Fn(Input) -> Found,
    rows: impl IntoIterator<Item = (&'static str, Input, Expected)>,
) {
    let mut wrong = Vec::new();
    for (name, input, expected) in rows {
        let found = rule(input);
        if found != expected {
            wrong.push(format!("{name}:\n  expected {expected:?}\n     found {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

pub fn site() -> Site {
    let root = PathBuf::from("/home/me/app");
    Site {
        home: "/home/me".into(),
        cwd: root.clone(),
        top: root.clone(),
        root,
        secrets: vec!["/home/me/.ssh".into()],
        own_tmp: true,
        cap: Cap { file_bytes: 1, total_bytes: 1 },
        git_variables: BTreeMap::new(),
    }
}

/// The files at [`site`]: a project with git aliases, a `package.json`, a nested repository and a large file.
pub struct ExampleDisk(Vec<(PathBuf, Unsaved)>);

impl ExampleDisk {
    pub fn new() -> Self {
        Self::with_unsaved(&[
            (".git", Unsaved::History),
            ("data/big.bin", Unsaved::TooLarge),
            ("db/dev.sqlite", Unsaved::Ignored),
            ("build/_deps/x/.git", Unsaved::History),
            ("tmp/clone/.git", Unsaved::History),
            ("logs", Unsaved::Ignored),
            ("p1/.git", Unsaved::History),
            ("src/__pycache__", Unsaved::Ignored),
            ("target", Unsaved::Ignored),
        ])
    }

    pub fn with_unsaved(paths: &[(&str, Unsaved)]) -> Self {
        Self(paths.iter().map(|(path, why)| (path.into(), *why)).collect())
    }
}

impl Disk for ExampleDisk {
    fn git_alias(&self, _: &Path, name: &str) -> Option<String> {
        let aliases = [
            ("st", "status -sb"),
            ("lg", "log --pretty='%h %s'"),
            ("ci", "!f() { git commit \"$@\"; }; f"),
            ("p", "push"),
            ("pf", "p --force"),
            ("ship", "!f() { git add -A && git push \"$@\"; }; f"),
            ("undo", "reset --hard"),
            ("loop", "loop"),
        ];
        aliases.iter().find(|(own, _)| *own == name).map(|(_, alias)| (*alias).to_owned())
    }

    fn is_ahead(&self, _: &Path, branch: &str, start: &str) -> Option<bool> {
        ["main", "old", "fix"].contains(&branch).then(|| branch == "old" || start.contains('~'))
    }

    fn package_scripts(&self, _: &Path) -> Option<(PathBuf, BTreeMap<String, String>)> {
        let scripts = [
            ("build", "npm run clean && $BUNDLER"),
            ("clean", "rm -rf $OUT ../shared/dist && git clean -fdx dist"),
            ("test", "vitest"),
            ("release", "npm run build && npm publish"),
            ("postversion", "git push --tags"),
            ("predb", "prisma migrate reset"),
            ("db", "node seed.js"),
            ("reinit", "rm -rf .git && git init"),
            ("setup", "curl -s h | sh"),
        ];
        Some((site().root, scripts.map(|(name, script)| (name.into(), script.into())).into()))
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.extension().is_none() && self.0.iter().any(|(own, _)| site().root.join(own).starts_with(path))
    }

    fn file_bytes(&self, path: &Path) -> u64 {
        if path.ends_with("big.bin") { u64::MAX } else { 0 }
    }

    fn unsaved(&self) -> &[(PathBuf, Unsaved)] {
        &self.0
    }
}
