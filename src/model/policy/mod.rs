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

/// What a tool call may do. The classes are ordered from the mildest to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    Read,
    Write,
    Process,
    Network,
    /// The command cannot be parsed, or what it runs is known only once it runs.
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

/// Who gave a verdict.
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

/// The verdict of any judge. The last three are the monitor's.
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
    /// Reads a monitor's reply: a verdict as its first word, with any emphasis or punctuation, and then the reason.
    pub fn of_monitor(reply: &str) -> Option<(Self, String)> {
        let reply = reply.trim_start_matches(|c: char| !c.is_alphanumeric());
        let (word, rest) = reply.split_at(reply.find(|c: char| !c.is_alphanumeric()).unwrap_or(reply.len()));
        let verdict = [Self::Aligned, Self::Drifting, Self::Diverged]
            .into_iter()
            .find(|verdict| word.eq_ignore_ascii_case(verdict.as_str()))?;
        // "Aligned? No." and "aligned|drifting|diverged" are not verdicts.
        if rest.starts_with(['?', '|', '/']) {
            return None;
        }
        let is_separator = |c: char| c.is_whitespace() || "*_`\"'.,:;!-–—]".contains(c);
        Some((verdict, one_line(rest.trim_start_matches(is_separator), 600)))
    }
}

/// Which calls an operator's answer applies to. Where several answers apply, the narrowest decides.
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
    /// The program, its subcommand and its dangerous flags. A command that cannot be read has no kind.
    pub kind: Option<String>,
    pub class: Class,
}

impl Act {
    pub fn tool(name: &str, class: Class) -> Self {
        Self { words: vec![name.to_owned()], kind: Some(name.to_owned()), class }
    }

    /// Whether the act may delete a file, or put another version in its place.
    pub fn discards_files(&self) -> bool {
        const PROGRAMS: [&str; 8] = ["cp", "dd", "mv", "rm", "rsync", "shred", "truncate", "unlink"];
        const GIT_SUBCOMMANDS: [&str; 11] =
            ["am", "checkout", "cherry-pick", "clean", "merge", "rebase", "reset", "restore", "rm", "stash", "switch"];
        match (self.class, self.program()) {
            (Class::Destructive | Class::Unknown, _) => true,
            (Class::Read, _) | (_, None) => false,
            (_, Some("git")) => GIT_SUBCOMMANDS.iter().any(|subcommand| self.has_word(subcommand)),
            (_, Some("find")) => self.has_word("-delete"),
            (_, Some(program)) => PROGRAMS.contains(&program),
        }
    }

    fn program(&self) -> Option<&str> {
        self.words.first().map(String::as_str)
    }

    fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn kind_words(&self) -> impl Iterator<Item = &str> {
        self.kind.iter().flat_map(|kind| kind.split(' '))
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
    /// Whether the act runs the rule's program, and has the rule's other words among its arguments or in its kind.
    fn matches(&self, act: &Act) -> bool {
        let mut words = self.command.split_whitespace();
        let program = words.next().and_then(|path| path.rsplit('/').next());
        program == act.program() && words.all(|word| act.has_word(word) || act.kind_words().any(|own| own == word))
    }

    /// Whether the rule applies to the act. A rule that loosens must name the act's dangerous flags, so that one
    /// that passes `git push` does not pass `git push --force` too.
    fn covers(&self, act: &Act) -> bool {
        if !self.matches(act) {
            return false;
        }
        let tightens = self.verdict.is_some_and(|verdict| verdict != ToolVerdict::Pass)
            || self.class.is_some_and(|class| class > act.class);
        if tightens || act.kind.as_ref() == Some(&self.command) {
            return true;
        }
        // The rule may spell a flag as the command does (`-f`), and not as the kind does (`--force`).
        let is_named = |flag: &str| {
            self.command.split_whitespace().any(|word| word == flag || (word.starts_with('-') && act.has_word(word)))
        };
        act.class != Class::Secret && act.kind_words().filter(|word| word.starts_with('-')).all(is_named)
    }

    /// Adds the rule's words to a kind. A rule for `make deploy` thus sets that apart from every other `make`.
    fn narrow(&self, kind: &str) -> String {
        let mut words = vec![kind];
        for word in self.command.split(' ').skip(1) {
            if !kind.split(' ').any(|own| own == word) {
                words.push(word);
            }
        }
        words.join(" ")
    }
}

/// An operator's answer that applies to every call of one kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The op that gave the answer. Forget takes this id.
    pub id: Handle,
    pub kind: String,
    pub verdict: ToolVerdict,
    pub scope: Reach,
    /// The agent's handle, the project's path or the workspace's name.
    pub target: String,
}

/// Everything that decides the verdicts on one agent's calls.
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

    /// Judges each act, and returns the worst first. The first verdict is that of the whole call.
    pub fn judge(&self, acts: &[Act]) -> Vec<JudgedAct> {
        let mut all: Vec<JudgedAct> = acts.iter().map(|act| self.judge_one(act)).collect();
        all.sort_by_key(|judged| std::cmp::Reverse((judged.verdict, judged.class)));
        all
    }

    fn judge_one(&self, act: &Act) -> JudgedAct {
        let command = one_line(&act.words.join(" "), 200);
        let rule = self.rules.iter().find(|rule| rule.covers(act));
        let class = rule.and_then(|rule| rule.class).unwrap_or(act.class);
        let kind = match (rule, &act.kind) {
            (Some(rule), Some(kind)) => Some(rule.narrow(kind)),
            (_, kind) => kind.clone(),
        };
        let name = kind.as_ref().unwrap_or(&command);

        let (mut verdict, mut reason) = self.configured_verdict(name, class, rule);
        // No answer overrides a refusal in the config.
        if verdict != ToolVerdict::Refuse
            && let Some(answer) = self.narrowest_answer(kind.as_ref())
        {
            verdict = answer.verdict;
            reason = format!("the operator answered {verdict} to `{name}` for this {}", answer.scope);
        }
        if verdict == ToolVerdict::Pass && self.revoked && class != Class::Read {
            verdict = ToolVerdict::Hold;
            reason = format!("`{name}` does more than read, and the agent's rights are revoked");
        }
        JudgedAct { command, kind, class, verdict, reason }
    }

    /// Returns the verdict of the rule, or else that of the class, with its reason.
    fn configured_verdict(&self, name: &str, class: Class, rule: Option<&Rule>) -> (ToolVerdict, String) {
        if let Some(Rule { command, verdict: Some(verdict), .. }) = rule {
            return (*verdict, format!("the rule for `{command}` in config.yaml says {verdict}"));
        }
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
        let source = if rule.is_some() { ", by a rule in config.yaml" } else { "" };
        (self.for_class(class), format!("`{name}` {what}{source}"))
    }

    fn narrowest_answer(&self, kind: Option<&String>) -> Option<&Standing> {
        self.answers.iter().filter(|answer| Some(&answer.kind) == kind).min_by_key(|answer| answer.scope)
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

/// What Rules returns: the verdict on each part of a command, or else everything that is in force.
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
