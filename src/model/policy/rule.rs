//! The rules of `config.yaml`, and which commands each applies to.

use std::path::PathBuf;

use super::{Act, Class, ToolVerdict};

/// A rule that classes or judges commands. A `*` in one of its words stands for any text.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub command: String,
    pub class: Option<Class>,
    pub verdict: Option<ToolVerdict>,
    /// Whether a lone `*` said that any other arguments may come.
    takes_any_arguments: bool,
}

/// A project's rule that runs one exact line outside the sandbox.
#[derive(Debug, Clone, PartialEq)]
pub struct UnconfinedRule {
    pub command: String,
    /// The files that decide what the line does, from the project's top. They must be as the operator committed them.
    pub files: Vec<PathBuf>,
}

impl Rule {
    pub fn new(command: &str, class: Option<Class>, verdict: Option<ToolVerdict>) -> Self {
        let mut words = command.split_whitespace();
        let program = words.next();
        let (stars, arguments): (Vec<&str>, Vec<&str>) = words.partition(|word| *word == "*");
        let command = Vec::from_iter(program.into_iter().chain(arguments)).join(" ");
        Self { command, class, verdict, takes_any_arguments: !stars.is_empty() }
    }

    fn arguments(&self) -> impl Iterator<Item = &str> {
        self.command.split(' ').skip(1)
    }

    /// Whether the act runs the rule's program, and has the rule's other words among its arguments or in its kind.
    fn matches(&self, act: &Act) -> bool {
        let program = self.command.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let has = |pattern| act.words.iter().map(String::as_str).chain(act.kind_words()).any(|own| fits(pattern, own));
        act.program().is_some_and(|own| fits(program, own)) && self.arguments().all(has)
    }

    /// Whether the rule applies to the act. A rule that loosens must name the act's dangerous flags, so that one
    /// that passes `git push` does not pass `git push --force` too.
    pub(super) fn covers(&self, act: &Act) -> bool {
        // The operator who names an alias or a package's script means whatever that runs.
        if act.via.as_ref() == Some(&self.command) && self.verdict.is_some() && act.class != Class::Secret {
            return true;
        }
        if !self.matches(act) {
            return false;
        }
        let tightens = self.verdict.is_some_and(|verdict| verdict != ToolVerdict::Pass)
            || self.class.is_some_and(|class| class > act.class);
        if tightens || act.kind.as_ref() == Some(&self.command) {
            return true;
        }
        // The rule may spell a flag as the command does (`-f`), and not as the kind does (`--force`).
        let is_named =
            |flag: &str| self.arguments().any(|word| word == flag || (word.starts_with('-') && act.has_word(word)));
        act.class != Class::Secret
            && act.kind_words().filter(|word| word.starts_with('-')).all(is_named)
            && self.accounts_for_operands(act)
    }

    /// Whether a rule with a pattern matches every operand, so that `feature/*` passes no push of `main` beside it.
    fn accounts_for_operands(&self, act: &Act) -> bool {
        if self.takes_any_arguments || !self.arguments().any(|word| word.contains('*')) {
            return true;
        }
        // A pattern stands for no text that is unknown, climbs out of its folder, or names the other side of a push.
        let is_push = act.is_push();
        let is_plain = |word: &str| !(word.contains('…') || word.contains("..") || (is_push && word.contains(':')));
        let mut operands = act.words.iter().skip(1).filter(|word| !word.starts_with('-'));
        operands.all(|word| self.arguments().any(|pattern| pattern == word || (is_plain(word) && fits(pattern, word))))
    }

    /// Adds the rule's words to a kind. A rule for `make deploy` thus sets that apart from every other `make`.
    pub(super) fn narrow(&self, act: &Act, kind: &str) -> String {
        let mut words = vec![kind];
        if self.matches(act) {
            words.extend(self.arguments().filter(|word| !kind.split(' ').any(|own| own == *word)));
        }
        words.join(" ")
    }
}

/// Whether `word` is `pattern` with any text in place of each `*`.
fn fits(pattern: &str, word: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == word };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = word.strip_prefix(first).and_then(|word| word.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
