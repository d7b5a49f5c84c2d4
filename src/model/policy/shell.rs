//! Finds every command that a line of bash would run.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use brush_parser::ParserOptions;
use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};

use super::{Act, Class, programs};
use crate::model::text::one_line;

/// Stands in a word for whatever is known only at run time.
pub(super) const UNKNOWN: char = '\u{fffc}';
/// Past any of these a line counts as unparseable. The parser recurses, and backtracks on nested brackets.
const MOST_BYTES: usize = 1 << 20;
const MOST_BRACKETS: usize = 200;
const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_DEPTH: u32 = 16;
/// Loops and expansions multiply what a short line holds. Past either of these the rest counts as unparseable.
const MOST_EXPANDED_BYTES: usize = 8 << 20;
const MOST_ACTS: usize = 2000;
/// A longer kind is no name that anyone could answer for.
const KIND_BYTES: usize = 400;

/// Where a line runs.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Site {
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// The agent's own directory.
    pub root: PathBuf,
    pub secrets: Vec<PathBuf>,
    /// Whether `/tmp` is the agent's own.
    pub own_tmp: bool,
}

impl Site {
    /// A word as a path, without asking the disk.
    pub fn resolve(&self, word: &str) -> PathBuf {
        let mut path = if word.starts_with(UNKNOWN) { PathBuf::from("/") } else { self.cwd.clone() };
        for part in Path::new(word).components() {
            match part {
                Component::ParentDir => drop(path.pop()),
                Component::CurDir => {}
                part => path.push(part),
            }
        }
        path
    }

    pub fn is_secret(&self, word: &str) -> bool {
        let path = self.resolve(
            word.rsplit_once(['=', '@']).filter(|(_, path)| path.starts_with('/')).map_or(word, |(_, path)| path),
        );
        self.secrets.iter().any(|secret| path.starts_with(secret))
            || path.starts_with("/proc") && path.ends_with("environ")
    }

    /// Whether removing the path costs only what the agent was given, and not the project's history.
    pub(super) fn is_disposable(&self, word: &str) -> bool {
        let path = self.resolve(word);
        let inside = path
            .strip_prefix(&self.root)
            .is_ok_and(|below| below.components().next().is_some_and(|first| !may_be_git(first.as_os_str())));
        inside
            || self.own_tmp
                && path.starts_with("/tmp")
                && !self.root.starts_with(&path)
                && !path.starts_with(&self.root)
    }
}

/// Whether the name is `.git`, or a pattern that the shell may expand to it. A leading `*` matches no dot.
fn may_be_git(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    match name.find(['*', '?', '[', '{']) {
        Some(at) => at > 0 && ".git".starts_with(&name[..at]) || name.contains('{') && name[at..].contains(".git"),
        None => name == ".git",
    }
}

/// The acts of a line. There is always at least one.
pub fn acts(line: &str, site: &Site) -> Vec<Act> {
    let deepest = line.bytes().scan(0usize, |depth, byte| {
        *depth = if b"({[".contains(&byte) { *depth + 1 } else { depth.saturating_sub(b")}]".contains(&byte).into()) };
        Some(*depth)
    });
    if line.len() > MOST_BYTES || deepest.max() > Some(MOST_BRACKETS) {
        return vec![unreadable(line)];
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    let (variables, listed, text) = (HashMap::new(), "./found".into(), line.to_owned());
    let mut walk = Walk { site: site.clone(), variables, acts: Vec::new(), listed, depth: 0, expanded: 0 };
    let _ = std::thread::Builder::new().name("parser".into()).stack_size(1 << 30).spawn(move || {
        walk.script(&text);
        if walk.is_spent() {
            walk.unreadable(&text);
        }
        sender.send(walk.acts)
    });
    match receiver.recv_timeout(MOST_TIME) {
        Ok(acts) if acts.is_empty() => vec![Act::tool(":", Class::Read)],
        Ok(acts) => acts,
        Err(_) => vec![unreadable(line)],
    }
}

/// The act that stands for a text whose commands are not known.
pub fn unreadable(text: &str) -> Act {
    Act { words: vec![one_line(text, 200).replace(UNKNOWN, "…")], kind: None, class: Class::Unknown }
}

pub(super) struct Walk {
    pub site: Site,
    /// Those that the line itself has set.
    variables: HashMap<String, String>,
    acts: Vec<Act>,
    /// A path that stands for whatever the command before this one lists, as for `xargs`.
    pub listed: String,
    depth: u32,
    /// The bytes of all the words so far.
    expanded: usize,
}

impl Walk {
    pub fn script(&mut self, text: &str) {
        self.depth += 1;
        match (self.depth <= MOST_DEPTH)
            .then(|| brush_parser::Parser::new(text.as_bytes(), &ParserOptions::default()).parse_program())
        {
            Some(Ok(program)) => program.complete_commands.iter().for_each(|list| self.list(list)),
            _ => self.unreadable(text),
        }
        self.depth -= 1;
    }

    fn is_spent(&self) -> bool {
        self.expanded > MOST_EXPANDED_BYTES || self.acts.len() > MOST_ACTS
    }

    pub fn unreadable(&mut self, text: &str) {
        self.acts.push(unreadable(text));
    }

    pub fn act(&mut self, words: &[String], kind: String, class: Class) {
        let words = words.iter().take(64).map(|word| one_line(word, 200).replace(UNKNOWN, "…")).collect();
        let act =
            Act { words, kind: Some(kind).filter(|kind| !kind.contains(UNKNOWN) && kind.len() <= KIND_BYTES), class };
        if !self.acts.iter().rev().take(16).any(|known| *known == act) {
            self.acts.push(act);
        }
    }

    /// Runs `walk` as in a subshell, whose `cd` does not last.
    pub fn apart(&mut self, walk: impl FnOnce(&mut Self)) {
        let cwd = self.site.cwd.clone();
        walk(self);
        self.site.cwd = cwd;
    }

    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let later = chain.additional.iter().map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline);
            [&chain.first]
                .into_iter()
                .chain(later)
                .flat_map(|pipeline| &pipeline.seq)
                .for_each(|command| self.command(command));
        }
    }

    fn command(&mut self, command: &ast::Command) {
        let redirects = match command {
            _ if self.is_spent() => return,
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(compound, redirects)
            | ast::Command::Function(ast::FunctionDefinition {
                body: ast::FunctionBody(compound, redirects), ..
            }) => {
                self.compound(compound);
                redirects
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.substitutions_in(&test.expr.to_string());
                redirects
            }
        };
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| drop(self.redirect(redirect)));
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::Arithmetic(arithmetic) => self.substitutions_in(&arithmetic.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                [&clause.initializer, &clause.condition, &clause.updater]
                    .into_iter()
                    .flatten()
                    .for_each(|part| self.substitutions_in(&part.value));
                self.list(&clause.body.list);
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.apart(|walk| walk.list(&subshell.list)),
            CompoundCommand::ForClause(clause) => {
                let values: Vec<String> = clause.values.iter().flatten().map(|value| self.word(&value.value)).collect();
                // The body is judged for each value, while there are few.
                let few = (1..=8).contains(&values.len()) && self.depth < 3;
                self.depth += 1;
                for value in if few { values } else { vec![UNKNOWN.into()] } {
                    self.variables.insert(clause.variable_name.clone(), value);
                    self.list(&clause.body.list);
                }
                self.depth -= 1;
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value.value);
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(self.word(&pattern.value)));
                    case.cmd.iter().for_each(|list| self.list(list));
                }
            }
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(elses).for_each(|list| self.list(list));
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                [&clause.0, &clause.1.list].into_iter().for_each(|list| self.list(list))
            }
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let (mut words, mut input) = (Vec::new(), None);
        let name = simple.word_or_name.clone().map(Item::Word);
        for item in simple
            .prefix
            .iter()
            .flat_map(|items| &items.0)
            .chain(&name)
            .chain(simple.suffix.iter().flat_map(|items| &items.0))
        {
            match item {
                Item::IoRedirect(redirect) => input = self.redirect(redirect).or(input),
                Item::Word(word) => {
                    let text = self.word(&word.value);
                    // An unquoted variable may hold several words.
                    let splits = word.value.starts_with('$') && !word.value.starts_with("$'");
                    words.extend(if splits {
                        text.split_whitespace().map(str::to_owned).collect()
                    } else {
                        vec![text]
                    });
                }
                Item::AssignmentWord(assignment, whole) => {
                    let value = match &assignment.value {
                        ast::AssignmentValue::Scalar(value) if !assignment.append => self.word(&value.value),
                        _ => {
                            self.substitutions_in(&whole.value);
                            UNKNOWN.into()
                        }
                    };
                    words.extend((!words.is_empty()).then(|| format!("{}={value}", assignment.name)));
                    self.variables.insert(assignment.name.to_string(), value);
                }
                Item::ProcessSubstitution(_, subshell) => {
                    self.apart(|walk| walk.list(&subshell.list));
                    words.push(UNKNOWN.into());
                }
            }
        }
        programs::classify(self, &words, input.as_deref());
    }

    /// Returns the text that it gives as input, if it gives any.
    fn redirect(&mut self, redirect: &IoRedirect) -> Option<String> {
        let (target, writes) = match redirect {
            IoRedirect::HereString(_, word) => return Some(self.word(&word.value)),
            IoRedirect::HereDocument(_, document) => {
                if document.requires_expansion {
                    self.substitutions_in(&document.doc.value);
                }
                return Some(document.doc.value.clone());
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return None,
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.apart(|walk| walk.list(&subshell.list));
                return None;
            }
            IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word)) => {
                (self.word(&word.value), !matches!(kind, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput))
            }
            IoRedirect::OutputAndError(word, _) => (self.word(&word.value), true),
        };
        let is_stream = target == "-"
            || target.parse::<u8>().is_ok()
            || ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"].contains(&target.as_str());
        let class = match &target {
            _ if self.site.is_secret(&target) => Class::Secret,
            device if device.starts_with("/dev/tcp/") || device.starts_with("/dev/udp/") => Class::Network,
            _ if is_stream || !writes => return None,
            device if programs::is_disk(device) => Class::Destructive,
            _ => Class::Write,
        };
        let sign = if writes { ">" } else { "<" };
        self.act(
            &[sign.into(), target.clone()],
            if class == Class::Write { sign.into() } else { format!("{sign} {target}") },
            class,
        );
        None
    }

    /// A word's value, after walking the commands in it.
    fn word(&mut self, text: &str) -> String {
        match word::parse(text, &ParserOptions::default()) {
            Ok(pieces) => self.pieces(text, &pieces),
            Err(_) => {
                self.unreadable(text);
                UNKNOWN.into()
            }
        }
    }

    fn substitutions_in(&mut self, text: &str) {
        if text.contains("$(") || text.contains('`') {
            match word::parse_heredoc(text, &ParserOptions::default()) {
                Ok(pieces) => drop(self.pieces(text, &pieces)),
                Err(_) => self.unreadable(text),
            }
        }
    }

    fn pieces(&mut self, source: &str, pieces: &[WordPieceWithSource]) -> String {
        let mut value = String::new();
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let text = match piece {
                _ if self.is_spent() => UNKNOWN.into(),
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => text.clone(),
                WordPiece::AnsiCQuotedText(text) if !text.contains('\\') => text.clone(),
                WordPiece::AnsiCQuotedText(_) => UNKNOWN.into(),
                WordPiece::EscapeSequence(text) => text.strip_prefix('\\').unwrap_or(text).to_owned(),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner)
                }
                WordPiece::TildeExpansion(word::TildeExpr::Home) => self.site.home.display().to_string(),
                WordPiece::TildeExpansion(_) => UNKNOWN.into(),
                WordPiece::ArithmeticExpression(expression) => {
                    self.substitutions_in(&expression.value);
                    "0".into()
                }
                WordPiece::CommandSubstitution(text) | WordPiece::BackquotedCommandSubstitution(text) => {
                    self.apart(|walk| walk.script(text));
                    self.output_of(text)
                }
                WordPiece::ParameterExpansion(_) => {
                    self.parameter(source.get(*start_index..*end_index).unwrap_or_default())
                }
            };
            self.expanded += text.len();
            value += &text;
        }
        value
    }

    /// What the few substitutions print that everyday commands are built from.
    fn output_of(&self, command: &str) -> String {
        match Vec::from_iter(command.split_whitespace())[..] {
            ["pwd"] => self.site.cwd.display().to_string(),
            ["git", "rev-parse", "--show-toplevel"] => self.site.root.display().to_string(),
            ["mktemp", ref args @ ..]
                if args.iter().all(|arg| {
                    arg.starts_with(['-', '/']) == (arg.starts_with("/tmp/") || arg.starts_with('-'))
                        && !arg.contains(['$', '`', ';', '='])
                        && !arg.contains("..")
                        && *arg != "-p"
                }) =>
            {
                "/tmp/tmp.XXXXXX".into()
            }
            ["which", program] | ["command", "-v", program] if !program.contains(['$', '`']) => program.into(),
            [
                "pyenv" | "rbenv" | "nodenv" | "fnm" | "direnv" | "opam" | "conda" | "mise" | "brew" | "ssh-agent",
                ..,
            ] => ":".into(),
            _ => UNKNOWN.into(),
        }
    }

    fn parameter(&mut self, text: &str) -> String {
        let inner = text.trim_start_matches('$');
        let inner = inner.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(inner);
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let default = default.map(|default| self.word(default));
        if default.is_none() && inner.len() < text.len() {
            self.substitutions_in(inner);
        }
        match (self.variables.get(name), name) {
            // Doubling a variable a few dozen times would fill the memory.
            (Some(value), _) if value.len() <= 4096 => value.clone(),
            (None, "HOME") => self.site.home.display().to_string(),
            (None, "PWD") => self.site.cwd.display().to_string(),
            (None, "SHELL") => "sh".into(),
            (None, "TMPDIR") => "/tmp".into(),
            (None, "CC" | "CXX" | "CARGO" | "MAKE" | "PYTHON") => name.to_lowercase(),
            (None, _) if let Some(default) = default => default,
            _ => UNKNOWN.into(),
        }
    }
}
