//! Tool verdicts: what class a call has, and what the rules make of that.

mod programs;
pub mod shell;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::handle::Handle;
use super::text::one_line;
use super::word::impl_word;

/// From the mildest to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    Read,
    Write,
    Process,
    Network,
    /// It cannot be parsed, or what it runs is known only once it runs.
    Unknown,
    Publish,
    Destructive,
    Secret,
}
impl_word!(Class);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ToolVerdict {
    Pass,
    Hold,
    Refuse,
}
impl_word!(ToolVerdict);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Judge {
    Tool,
    Monitor,
    Gate,
    Budget,
    Operator,
}
impl_word!(Judge);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    Hold,
    Refuse,
    Aligned,
    Drifting,
    Diverged,
}
impl_word!(Verdict);

impl From<ToolVerdict> for Verdict {
    fn from(given: ToolVerdict) -> Self {
        match given {
            ToolVerdict::Pass => Self::Pass,
            ToolVerdict::Hold => Self::Hold,
            ToolVerdict::Refuse => Self::Refuse,
        }
    }
}

impl Verdict {
    /// Reads a monitor's reply: a verdict as its first word, in whatever dress, and then the reason.
    pub fn of_monitor(reply: &str) -> Option<(Self, String)> {
        let reply = reply.trim_start_matches(|c: char| !c.is_alphanumeric());
        let (word, reason) = reply.split_at(reply.find(|c: char| !c.is_alphanumeric()).unwrap_or(reply.len()));
        let verdict = [Self::Aligned, Self::Drifting, Self::Diverged]
            .into_iter()
            .find(|verdict| word.eq_ignore_ascii_case(verdict.as_str()))?;
        // "Aligned? No." and "aligned|drifting|diverged" are no verdicts.
        let dress = |c: char| c.is_whitespace() || "*_`\"'.,:;!-–—]".contains(c);
        (!reason.starts_with(['?', '|', '/'])).then(|| (verdict, one_line(reason.trim_start_matches(dress), 600)))
    }
}

/// How far an answer reaches. The narrowest decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reach {
    Call,
    Agent,
    Project,
    Workspace,
}
impl_word!(Reach);

/// One command of a line, or a whole call of another tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Act {
    /// The program without its folder, then its arguments.
    pub words: Vec<String>,
    /// The program, its subcommand and its dangerous flags. What cannot be read has no kind.
    pub kind: Option<String>,
    pub class: Class,
}

impl Act {
    pub fn tool(name: &str, class: Class) -> Self {
        Self { words: vec![name.to_owned()], kind: Some(name.to_owned()), class }
    }

    /// Whether it may delete a file, or put another version in its place.
    pub fn discards_files(&self) -> bool {
        const PROGRAMS: [&str; 8] = ["cp", "dd", "mv", "rm", "rsync", "shred", "truncate", "unlink"];
        const OF_GIT: [&str; 11] =
            ["am", "checkout", "cherry-pick", "clean", "merge", "rebase", "reset", "restore", "rm", "stash", "switch"];
        let has = |word: &str| self.words.iter().any(|own| own == word);
        match self.words.first().map(String::as_str) {
            _ if matches!(self.class, Class::Destructive | Class::Unknown) => true,
            _ if self.class == Class::Read => false,
            Some("git") => OF_GIT.into_iter().any(has),
            Some("find") => has("-delete"),
            program => program.is_some_and(|program| PROGRAMS.contains(&program)),
        }
    }
}

/// A rule in `config.yaml`.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub command: String,
    pub class: Option<Class>,
    pub verdict: Option<ToolVerdict>,
}

impl Rule {
    /// The program is the same, and the rule's other words are all among its arguments or in its kind.
    fn matches(&self, act: &Act) -> bool {
        let mut words = self.command.split_whitespace();
        let has = |word: &str| {
            act.words
                .iter()
                .map(String::as_str)
                .chain(act.kind.iter().flat_map(|kind| kind.split(' ')))
                .any(|own| own == word)
        };
        words.next().and_then(|program| program.rsplit('/').next()) == act.words.first().map(String::as_str)
            && words.all(has)
    }

    /// A rule that passes `git push` does not pass `git push --force` too.
    fn covers(&self, act: &Act) -> bool {
        let mut flags = act.kind.iter().flat_map(|kind| kind.split(' ')).filter(|word| word.starts_with('-'));
        let tightens = self.verdict.is_some_and(|verdict| verdict != ToolVerdict::Pass)
            || self.class.is_some_and(|class| class > act.class);
        let names = |flag| {
            self.command
                .split_whitespace()
                .any(|word| word == flag || word.starts_with('-') && act.words.iter().any(|own| own == word))
        };
        self.matches(act)
            && (tightens || act.class != Class::Secret && flags.all(names) || act.kind.as_ref() == Some(&self.command))
    }
}

/// An answer that holds for a kind of call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The op that gave it, by which Forget names it.
    pub id: Handle,
    pub kind: String,
    pub verdict: ToolVerdict,
    pub scope: Reach,
    /// The agent's handle, the project's path or the workspace's name.
    pub target: String,
}

/// All that bears on one agent's calls.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub classes: BTreeMap<Class, ToolVerdict>,
    pub rules: Vec<Rule>,
    pub answers: Vec<Standing>,
    pub revoked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JudgedAct {
    pub command: String,
    pub kind: Option<String>,
    pub class: Class,
    pub verdict: ToolVerdict,
    pub reason: String,
}

impl Rules {
    pub fn for_class(&self, class: Class) -> ToolVerdict {
        self.classes.get(&class).copied().unwrap_or(match class {
            Class::Read | Class::Write | Class::Process | Class::Network => ToolVerdict::Pass,
            Class::Unknown | Class::Publish | Class::Destructive => ToolVerdict::Hold,
            Class::Secret => ToolVerdict::Refuse,
        })
    }

    /// Each act's judgement, the worst first. The first one is the call's.
    pub fn judge(&self, acts: &[Act]) -> Vec<JudgedAct> {
        let mut all: Vec<JudgedAct> = acts.iter().map(|act| self.judge_one(act)).collect();
        all.sort_by_key(|judgement| std::cmp::Reverse((judgement.verdict, judgement.class)));
        all
    }

    fn judge_one(&self, act: &Act) -> JudgedAct {
        let command = one_line(&act.words.join(" "), 200);
        let rule = self.rules.iter().find(|rule| rule.covers(act));
        let class = rule.and_then(|rule| rule.class).unwrap_or(act.class);
        // A rule for `make deploy` makes that a kind of its own, apart from every other `make`.
        let with_rules_words = |kind: &String| {
            let more = rule
                .iter()
                .flat_map(|rule| rule.command.split(' ').skip(1))
                .filter(|word| !kind.split(' ').any(|own| own == *word));
            Vec::from_iter([kind.as_str()].into_iter().chain(more)).join(" ")
        };
        let kind = act.kind.as_ref().map(with_rules_words);
        let name = kind.as_ref().unwrap_or(&command);
        let by_class = || {
            let what = match class {
                Class::Read => "only reads",
                Class::Write => "writes files",
                Class::Process => "runs a program",
                Class::Network => "uses the network",
                Class::Unknown => "cannot be parsed, or does not show what it will run",
                Class::Publish => "publishes",
                Class::Destructive => "is destructive",
                Class::Secret => "reaches for a secret",
            };
            (
                self.for_class(class),
                format!("`{name}` {what}{}", if rule.is_some() { ", by a rule in config.yaml" } else { "" }),
            )
        };
        let by_rule = rule.and_then(|rule| {
            Some((rule.verdict?, format!("the rule for `{}` in config.yaml says {}", rule.command, rule.verdict?)))
        });
        let answer =
            self.answers.iter().filter(|answer| Some(&answer.kind) == kind.as_ref()).min_by_key(|answer| answer.scope);
        let (verdict, reason) = match (by_rule.unwrap_or_else(by_class), answer) {
            (refused @ (ToolVerdict::Refuse, _), _) => refused,
            (_, Some(answer)) => (
                answer.verdict,
                format!("the operator answered {} to `{name}` for this {}", answer.verdict, answer.scope),
            ),
            (ruled, None) => ruled,
        };
        let (verdict, reason) = match verdict {
            ToolVerdict::Pass if self.revoked && class != Class::Read => {
                (ToolVerdict::Hold, format!("`{name}` does more than read, and the agent's rights are revoked"))
            }
            _ => (verdict, reason),
        };
        JudgedAct { command, kind, class, verdict, reason }
    }
}

/// An agent's latest tool call, as it was judged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JudgedCall {
    pub call: String,
    pub tool: String,
    /// The command, or the start of the input.
    pub shown: String,
    pub acts: Vec<Act>,
    pub class: Class,
    pub verdict: ToolVerdict,
    pub reason: String,
    pub cause: Cause,
}

/// Where a call's verdict came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Rules,
    Operator,
    Repetition,
    Question { question: String, choices: Vec<String> },
}

/// What Rules returns: the judgement of each part of a command, or else everything that is in force.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum RuleRecord {
    #[serde(rename = "judgement")]
    Act(JudgedAct),
    Class {
        class: Class,
        verdict: ToolVerdict,
    },
    Rule {
        command: String,
        class: Option<Class>,
        verdict: Option<ToolVerdict>,
    },
    Answer(Standing),
    Allow {
        project: PathBuf,
        path: PathBuf,
    },
}

#[cfg(test)]
mod tests;
