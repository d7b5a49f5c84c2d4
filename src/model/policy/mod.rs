//! Tool verdicts: what class a call has, and what the rules make of that.

pub mod circles;
mod documents;
mod programs;
mod rule;
pub mod shell;
mod site;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

pub use self::programs::scripts::obeyed_by;
pub use self::rule::{Rule, UnconfinedRule};
pub use self::site::{Disk, Site};
use super::handle::Handle;
use super::text::one_line;
use super::word::impl_word;

/// What comes before the operator's own words in the reason of a refusal.
pub const OPERATOR_SAYS: &str = ", and says: ";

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
    /// A tool of one of the user's MCP servers, of which yog cannot know what it does.
    Mcp,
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
    /// The alias or the package's script that the line names, if this command is in that and not in the line.
    pub via: Option<String>,
    /// Why it has its class, where its words do not show that.
    pub detail: Option<String>,
    /// The files that it may run.
    #[serde(default)]
    pub runs: Vec<PathBuf>,
}

impl Act {
    pub fn tool(name: &str, class: Class) -> Self {
        Self {
            words: vec![name.to_owned()],
            kind: Some(name.to_owned()),
            class,
            via: None,
            detail: None,
            runs: Vec::new(),
        }
    }

    fn because(self, detail: String) -> Self {
        Self { detail: Some(detail), ..self }
    }

    /// Whether the act is destructive for the files that it takes away.
    fn removes_files(&self) -> bool {
        self.class == Class::Destructive && matches!(self.program(), Some("find" | "mv" | "rm" | "rsync"))
    }

    pub fn is_push(&self) -> bool {
        self.kind_words().any(|word| word == "push") && self.kind_words().all(|word| word != "stash")
    }

    /// Says what the act is likely to need that the sandbox keeps from it.
    pub fn needs_outside(&self) -> Option<&'static str> {
        const WITH_LOGIN: [&str; 12] =
            ["aws", "az", "gcloud", "gh", "glab", "helm", "kubectl", "pulumi", "scp", "sftp", "ssh", "terraform"];
        match self.program()? {
            "docker" | "docker-compose" | "podman" => Some("the socket of a container engine"),
            program if WITH_LOGIN.contains(&program) || self.is_push() || self.class == Class::Publish => {
                Some("your keys or logins")
            }
            _ if self.removes_files() && self.detail.is_none() => Some("to write outside the agent's directory"),
            _ => None,
        }
    }

    /// Whether the act may delete a file, or put another version in its place.
    pub fn discards_files(&self) -> bool {
        const PROGRAMS: [&str; 8] = ["cp", "dd", "mv", "rm", "rsync", "shred", "truncate", "unlink"];
        const GIT_SUBCOMMANDS: [&str; 11] =
            ["am", "checkout", "cherry-pick", "clean", "merge", "rebase", "reset", "restore", "rm", "stash", "switch"];
        match (self.class, self.program()) {
            (Class::Destructive | Class::Unknown | Class::Mcp, _) => true,
            (Class::Read, _) | (_, None) => false,
            (_, Some("git")) => GIT_SUBCOMMANDS.iter().any(|subcommand| self.has_word(subcommand)),
            (_, Some("find")) => self.has_word("-delete"),
            (_, Some(program)) => PROGRAMS.contains(&program),
        }
    }

    pub fn program(&self) -> Option<&str> {
        self.words.first().map(String::as_str)
    }

    fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn kind_words(&self) -> impl Iterator<Item = &str> {
        self.kind.iter().flat_map(|kind| kind.split(' '))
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
    /// What the operator told the model with a refusal.
    pub reason: Option<String>,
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
            Class::Unknown | Class::Mcp | Class::Publish | Class::Destructive => ToolVerdict::Hold,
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
            (Some(rule), Some(kind)) => Some(rule.narrow(act, kind)),
            (_, kind) => kind.clone(),
        };
        let name = kind.as_ref().unwrap_or(&command);

        let (mut verdict, mut reason) = self.configured_verdict(name, class, rule);
        if let Some(detail) = &act.detail {
            reason += &format!(": {detail}");
        }
        // No answer overrides a refusal in the config.
        if verdict != ToolVerdict::Refuse
            && let Some(answer) = self.narrowest_answer(kind.as_ref())
        {
            verdict = answer.verdict;
            reason = format!("the operator answered {verdict} to `{name}` for this {}", answer.scope);
            if let Some(why) = &answer.reason {
                reason += &format!("{OPERATOR_SAYS}{why}");
            }
        }
        if verdict == ToolVerdict::Pass && self.revoked && class != Class::Read {
            verdict = ToolVerdict::Hold;
            reason = format!("`{name}` does more than read, and the agent's rights are revoked");
        }
        if let Some(via) = &act.via {
            reason += &format!(", and `{via}` runs it");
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
            Class::Mcp => "is a tool of an MCP server",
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
    /// The command, or any other tool's input as JSON.
    pub shown: String,
    /// How much of a very long call `shown` lacks.
    pub omitted_bytes: Option<u64>,
    /// What tells the call from another with the same id. A call that an earlier version judged has none.
    pub digest: Option<circles::CallDigest>,
    pub acts: Vec<Act>,
    pub class: Class,
    pub verdict: ToolVerdict,
    pub reason: String,
    pub cause: Cause,
    /// Where the call runs, if it is passed.
    #[serde(default)]
    pub confinement: Confinement,
    /// What the operator should know before answering. It is empty unless the call is held.
    #[serde(default)]
    pub approval: Approval,
}

/// How the result of a refused call begins.
pub const REFUSED: &str = "not run: the call was refused: ";

impl JudgedCall {
    /// Whether the call may run, and changes nothing that another call could see.
    pub fn only_reads(&self) -> bool {
        (self.verdict, self.class, self.confinement) == (ToolVerdict::Pass, Class::Read, Confinement::AsConfigured)
    }

    /// Returns what the model is told of a refusal. A reason that says what to do instead needs no warning after it.
    pub fn refusal(&self) -> String {
        if self.reason.contains(OPERATOR_SAYS) || matches!(self.cause, Cause::Unconfined | Cause::Unattended) {
            return self.reason.clone();
        }
        format!("{}. Do not try to get the same done in another way", self.reason)
    }

    /// The result that a model gets for a call that was refused.
    pub fn not_run(&self) -> String {
        format!("{REFUSED}{}", self.refusal())
    }
}

/// Whether a command runs in the sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    /// It runs as the settings say, which is in the sandbox unless that is off.
    #[default]
    AsConfigured,
    /// It runs with the operator's own rights.
    Unconfined,
}

impl Confinement {
    /// Returns the value of a record's `unconfined` key, which is absent for most.
    pub fn flag(self) -> Option<bool> {
        (self == Self::Unconfined).then_some(true)
    }
}

/// All that is shown with a held call, beside the call itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// The call's commands that the rules hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<JudgedAct>,
    /// Where the command runs, if that is not where the agent started.
    pub directory: Option<PathBuf>,
    /// Why the call may have to run outside the sandbox.
    pub needs_unconfined: Option<String>,
    /// The files that the command would run, and that an agent has changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<String>,
}

/// Where a call's verdict came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Rules,
    Operator,
    Repetition,
    /// The model or a project's rule wants the command out of the sandbox.
    Unconfined,
    /// It would be held, and nobody is there to answer.
    Unattended,
    Question {
        question: String,
        choices: Vec<String>,
    },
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
        /// The project whose own setting this is.
        project: Option<PathBuf>,
    },
    Rule {
        command: String,
        class: Option<Class>,
        verdict: Option<ToolVerdict>,
        /// The project whose own rule this is.
        project: Option<PathBuf>,
        unconfined: Option<bool>,
    },
    Answer(Standing),
    Allow {
        project: PathBuf,
        path: PathBuf,
    },
}

#[cfg(test)]
mod tests;
