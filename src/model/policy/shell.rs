//! Finds every command that a line of bash would run.

use std::collections::HashMap;
use std::time::Duration;

use brush_parser::ParserOptions;
use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};

use super::documents::Documents;
use super::{Act, Class, Disk, Site, programs};
use crate::model::text::command_line;

/// This character stands in a word for whatever is known only at run time.
pub(super) const UNKNOWN: char = '\u{fffc}';
/// The characters that make a word a pattern, which the shell expands.
pub(super) const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
/// A line that exceeds any of these four limits counts as unparseable. The parser recurses, and backtracks on nested
/// brackets.
const MOST_BYTES: usize = 1 << 20;
const MOST_BRACKETS: usize = 200;
const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_DEPTH: u32 = 16;
/// Loops and expansions multiply what a short line holds. Past either of these the rest counts as unparseable.
const MOST_EXPANDED_BYTES: usize = 8 << 20;
const MOST_ACTS: usize = 2000;
/// The longest kind. A longer one is dropped, because the operator could not use it as a name in an answer.
const KIND_BYTES: usize = 400;

/// Whether this argument may make `mktemp` create its file outside `/tmp`.
fn may_leave_tmp(arg: &str) -> bool {
    let is_elsewhere = arg.starts_with('/') && !arg.starts_with("/tmp/");
    is_elsewhere || arg == "-p" || arg.contains("..") || arg.contains(['$', '`', ';', '='])
}

/// Returns the acts of a line. There is always at least one.
pub fn acts(line: &str, site: &Site, disk: impl Disk + 'static) -> Vec<Act> {
    if line.len() > MOST_BYTES {
        return vec![unreadable(line)];
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    let (text, site) = (line.to_owned(), site.clone());
    // The parser gets a thread of its own, so that it has a deep stack and can be abandoned when it takes too long.
    let _ = std::thread::Builder::new().name("parser".into()).stack_size(1 << 30).spawn(move || {
        let (lifted, documents) = Documents::lift(&text);
        let mut walk = Walk::through(&lifted, site.clone(), &disk, documents);
        if !walk.documents.were_all_found() {
            walk = Walk::through(&text, site, &disk, Documents::default());
        }
        sender.send(walk.acts)
    });
    match receiver.recv_timeout(MOST_TIME) {
        Ok(acts) if acts.is_empty() => vec![Act::tool(":", Class::Read)],
        Ok(acts) => acts,
        Err(_) => vec![unreadable(line)],
    }
}

/// Returns how deeply the line's brackets nest.
fn bracket_depth(line: &str) -> usize {
    let mut depth = 0usize;
    let mut deepest = 0;
    for byte in line.bytes() {
        match byte {
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Returns the act that stands for a text whose commands are not known.
pub fn unreadable(text: &str) -> Act {
    Act { kind: None, ..Act::tool(&shown(text), Class::Unknown) }
}

/// Returns a word as an act holds it: cut to size, and with `…` for whatever is not known.
fn shown(word: &str) -> String {
    command_line(word, 200).replace(UNKNOWN, "…")
}

/// A walk over a line's syntax tree, which collects its acts.
pub(super) struct Walk<'a> {
    pub site: Site,
    pub disk: &'a dyn Disk,
    documents: Documents,
    /// The variables that the line itself has set.
    pub variables: HashMap<String, String>,
    /// The aliases that the line itself has given git.
    pub git_aliases: HashMap<String, String>,
    pub acts: Vec<Act>,
    /// The alias or the package's script that is being walked.
    via: Option<String>,
    /// What the command that is being classed gets from the network.
    pub download: Download,
    /// A path that stands for whatever the command before this one lists, as for `xargs`.
    pub listed: String,
    depth: u32,
    /// The bytes of all the words so far.
    expanded: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Download {
    /// A command before it in the pipeline uses the network.
    pub as_input: bool,
    /// A substitution among its words uses the network.
    pub as_argument: bool,
}

impl<'a> Walk<'a> {
    fn through(text: &str, site: Site, disk: &'a dyn Disk, documents: Documents) -> Self {
        let mut walk = Self {
            site,
            disk,
            documents,
            variables: HashMap::new(),
            git_aliases: HashMap::new(),
            acts: Vec::new(),
            via: None,
            download: Download::default(),
            listed: "./found".into(),
            depth: 0,
            expanded: 0,
        };
        walk.script(text);
        if walk.is_spent() {
            walk.unreadable(text);
        }
        walk
    }

    pub fn script(&mut self, text: &str) {
        self.depth += 1;
        if self.depth <= MOST_DEPTH
            && bracket_depth(text) <= MOST_BRACKETS
            && let Ok(program) = brush_parser::Parser::new(text.as_bytes(), &ParserOptions::default()).parse_program()
        {
            for list in &program.complete_commands {
                self.list(list);
            }
        } else {
            self.unreadable(text);
        }
        self.depth -= 1;
    }

    /// Whether the line has expanded to more than is judged.
    fn is_spent(&self) -> bool {
        self.expanded > MOST_EXPANDED_BYTES || self.acts.len() > MOST_ACTS
    }

    pub fn unreadable(&mut self, text: &str) {
        self.acts.push(unreadable(text));
    }

    pub fn act(&mut self, words: &[String], kind: String, class: Class) {
        self.add(self.new_act(words, kind, class));
    }

    pub fn new_act(&self, all: &[String], kind: String, class: Class) -> Act {
        let mut words = Vec::from_iter(all.iter().take(64).map(|word| shown(word)));
        if words.len() < all.len() {
            words.push("…".into());
        }
        let is_usable = !kind.contains(UNKNOWN) && kind.len() <= KIND_BYTES;
        Act { words, kind: is_usable.then_some(kind), class, via: self.via.clone(), detail: None, runs: Vec::new() }
    }

    /// Adds an act, unless it repeats one of the latest.
    pub fn add(&mut self, act: Act) {
        // Each download counts, since a later command may run what it fetches.
        if act.class == Class::Network || !self.acts.iter().rev().take(16).any(|known| *known == act) {
            self.acts.push(act);
        }
    }

    /// Runs `walk` for the commands that `name` stands for, as an alias does.
    pub fn expand(&mut self, name: String, walk: impl FnOnce(&mut Self)) {
        if self.depth >= MOST_DEPTH {
            return self.unreadable(&name);
        }
        let outer = self.via.clone();
        self.via.get_or_insert(name);
        self.depth += 1;
        self.apart(walk);
        self.depth -= 1;
        self.via = outer;
    }

    /// Whether the act at `start`, or any after it, uses the network.
    fn has_downloaded_since(&self, start: usize) -> bool {
        self.acts.iter().skip(start).any(|act| act.class == Class::Network)
    }

    /// Runs `walk` as in a subshell, whose `cd` does not last.
    pub fn apart(&mut self, walk: impl FnOnce(&mut Self)) {
        let cwd = self.site.cwd.clone();
        walk(self);
        self.site.cwd = cwd;
    }

    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            self.pipeline(&chain.first);
            for AndOr::And(pipeline) | AndOr::Or(pipeline) in &chain.additional {
                self.pipeline(pipeline);
            }
        }
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) {
        let (start, outer) = (self.acts.len(), self.download.as_input);
        for command in &pipeline.seq {
            self.download.as_input = outer || self.has_downloaded_since(start);
            self.command(command);
        }
        self.download.as_input = outer;
    }

    fn command(&mut self, command: &ast::Command) {
        if self.is_spent() {
            return;
        }
        let redirects = match command {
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
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect);
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::Arithmetic(arithmetic) => self.substitutions_in(&arithmetic.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                for part in [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten() {
                    self.substitutions_in(&part.value);
                }
                self.list(&clause.body.list);
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.apart(|walk| walk.list(&subshell.list)),
            CompoundCommand::ForClause(clause) => self.for_clause(clause),
            CompoundCommand::CaseClause(clause) => self.case_clause(clause),
            CompoundCommand::IfClause(clause) => self.if_clause(clause),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body),
        }
    }

    /// Walks the body once for each value if there are few, and otherwise once with an unknown value.
    fn for_clause(&mut self, clause: &ast::ForClauseCommand) {
        let mut values: Vec<String> = clause.values.iter().flatten().map(|value| self.word(&value.value)).collect();
        if !(1..=8).contains(&values.len()) || self.depth >= 3 {
            values = vec![UNKNOWN.into()];
        }
        self.depth += 1;
        for value in values {
            self.variables.insert(clause.variable_name.clone(), value);
            self.list(&clause.body.list);
        }
        self.depth -= 1;
    }

    fn case_clause(&mut self, clause: &ast::CaseClauseCommand) {
        self.word(&clause.value.value);
        for case in &clause.cases {
            for pattern in &case.patterns {
                self.word(&pattern.value);
            }
            if let Some(body) = &case.cmd {
                self.list(body);
            }
        }
    }

    fn if_clause(&mut self, clause: &ast::IfClauseCommand) {
        self.list(&clause.condition);
        self.list(&clause.then);
        for branch in clause.elses.iter().flatten() {
            if let Some(condition) = &branch.condition {
                self.list(condition);
            }
            self.list(&branch.body);
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let start = self.acts.len();
        let mut words = Vec::new();
        let mut input = None;
        let prefix = simple.prefix.iter().flat_map(|items| &items.0);
        let name = simple.word_or_name.clone().map(Item::Word);
        let suffix = simple.suffix.iter().flat_map(|items| &items.0);
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => input = self.redirect(redirect).or(input),
                Item::Word(word) => {
                    let text = self.word(&word.value);
                    // An unquoted variable may hold several words.
                    if (word.value.starts_with('$') && !word.value.starts_with("$'")) || word.value == "\"$@\"" {
                        words.extend(text.split_whitespace().map(str::to_owned));
                    } else {
                        words.push(text);
                    }
                }
                Item::AssignmentWord(assignment, whole) => {
                    let value = match &assignment.value {
                        ast::AssignmentValue::Scalar(value) if !assignment.append => self.word(&value.value),
                        _ => {
                            self.substitutions_in(&whole.value);
                            UNKNOWN.into()
                        }
                    };
                    // After the program's name, as in `make CC=gcc`, an assignment is an argument too.
                    if !words.is_empty() {
                        words.push(format!("{}={value}", assignment.name));
                    }
                    self.variables.insert(assignment.name.to_string(), value);
                }
                Item::ProcessSubstitution(_, subshell) => {
                    self.apart(|walk| walk.list(&subshell.list));
                    words.push(UNKNOWN.into());
                }
            }
        }
        self.download.as_argument = self.has_downloaded_since(start);
        programs::classify(self, &words, input.as_deref());
    }

    /// Walks a redirection. Returns the text that it gives the command as input, if there is any.
    fn redirect(&mut self, redirect: &IoRedirect) -> Option<String> {
        let (target, writes) = match redirect {
            IoRedirect::HereString(_, word) => return Some(self.word(&word.value)),
            IoRedirect::HereDocument(_, document) => {
                let body = self.documents.body(&document.doc.value);
                if document.requires_expansion {
                    self.substitutions_in(&body);
                }
                return Some(body);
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
        self.redirect_to_file(&target, writes);
        None
    }

    /// Adds the act of opening `target`, unless that is harmless.
    fn redirect_to_file(&mut self, target: &str, writes: bool) {
        let is_stream = target == "-"
            || target.parse::<u8>().is_ok()
            || ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"].contains(&target);
        let class = if self.site.is_secret(target) {
            Class::Secret
        } else if target.starts_with("/dev/tcp/") || target.starts_with("/dev/udp/") {
            Class::Network
        } else if is_stream || !writes {
            return;
        } else if programs::is_disk(target) {
            Class::Destructive
        } else {
            Class::Write
        };
        let sign = if writes { ">" } else { "<" };
        let kind = if class == Class::Write { sign.into() } else { format!("{sign} {target}") };
        self.act(&[sign.into(), target.into()], kind, class);
    }

    /// Walks the commands in a word, and returns its value.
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
                Ok(pieces) => {
                    self.pieces(text, &pieces);
                }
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

    /// Returns what a command substitution prints, for the few that everyday commands are built from.
    fn output_of(&self, command: &str) -> String {
        match Vec::from_iter(command.split_whitespace())[..] {
            ["pwd"] => self.site.cwd.display().to_string(),
            ["git", "rev-parse", "--show-toplevel"] => self.site.root.display().to_string(),
            ["mktemp", ref args @ ..] if !args.iter().any(|arg| may_leave_tmp(arg)) => "/tmp/tmp.XXXXXX".into(),
            ["which", program] | ["command", "-v", program] if !program.contains(['$', '`']) => program.into(),
            [
                "pyenv" | "rbenv" | "nodenv" | "fnm" | "direnv" | "opam" | "conda" | "mise" | "brew" | "ssh-agent",
                ..,
            ] => ":".into(),
            _ => UNKNOWN.into(),
        }
    }

    /// Returns the value of an expansion such as `$name` or `${name:-default}`.
    fn parameter(&mut self, text: &str) -> String {
        let inner = text.trim_start_matches('$');
        let inner = inner.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(inner);
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(self.word(default))),
            None => (inner, None),
        };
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
