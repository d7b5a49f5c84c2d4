//! The report, for a terminal or as a Markdown page. Both have the same sections and words.

use anstyle::Style;

use super::markdown::{fenced, prose};
use super::{local_time, short};
use crate::cli::out::{ACCENT, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, columns, paint};
use crate::model::delivery::DeliveryRecord;
use crate::model::handle::Handle;
use crate::model::name::TaskId;
use crate::model::report::{Cost, Matter, Refused, Report};
use crate::model::spend::Usd;
use crate::model::text::{count, inert, one_line};
use crate::styled::{self, Line, markdown};

/// How many entries are shown of a section that asks nothing of the operator. JSON has all of them.
const MOST_ROUTINE: usize = 20;
/// How many lines of an agent's summary a terminal shows.
const SUMMARY_LINES: usize = 8;
const INDENT: &str = "    ";

struct Section {
    title: &'static str,
    style: Style,
    entries: Vec<Entry>,
    /// How many entries are left out.
    more: usize,
}

struct Entry {
    /// The task and the agent.
    names: String,
    title: String,
    details: Vec<Detail>,
}

enum Detail {
    Words(String),
    Caution(String),
    /// A call, or what a command printed.
    Verbatim(Vec<String>),
    /// An agent's own Markdown.
    Summary(String),
    Command(String),
}

fn names(task: Option<&TaskId>, agent: Option<Handle>) -> String {
    Vec::from_iter(task.map(TaskId::to_string).into_iter().chain(agent.map(|agent| agent.to_string()))).join(" ")
}

fn of_matter(matter: &Matter) -> Entry {
    let mut details = vec![Detail::Words(matter.why.clone())];
    details.extend((!matter.lines.is_empty()).then(|| Detail::Verbatim(matter.lines.clone())));
    details.extend(matter.next.iter().cloned().map(Detail::Command));
    Entry { names: names(matter.task.as_ref(), matter.agent), title: matter.title.clone(), details }
}

fn of_delivery(record: &DeliveryRecord) -> Entry {
    let cost = record.cost_usd.map(|cost| format!(", for {}", Usd(cost))).unwrap_or_default();
    let mut details = vec![Detail::Words(format!("{}{cost}", record.delivered))];
    details.push(match &record.checks[..] {
        [] => Detail::Caution("no check ran".into()),
        checks => Detail::Words(format!("it passed {}", checks.join(" and "))),
    });
    details.extend(record.cautions.iter().map(|caution| Detail::Caution(format!("it {caution}"))));
    details.extend(record.source.iter().map(|url| Detail::Words(format!("from {url}"))));
    details.extend(record.summary.clone().filter(|text| !text.is_empty()).map(Detail::Summary));
    Entry { names: names(record.task.as_ref(), record.agent), title: record.title.clone(), details }
}

fn of_refusal(refused: &Refused) -> Entry {
    // The rest of a reason is advice for the model.
    let reason = refused.reason.split(". ").next().unwrap_or_default().to_owned();
    Entry {
        names: names(refused.task.as_ref(), refused.agent),
        title: refused.command.clone(),
        details: vec![Detail::Words(reason)],
    }
}

/// Lists the sections that have anything, those that need the operator first.
fn sections(report: &Report) -> Vec<Section> {
    let matters = |matters: &[Matter]| Vec::from_iter(matters.iter().map(of_matter));
    let whole = |title, style, entries| Section { title, style, entries, more: 0 };
    let routine = |title, mut entries: Vec<Entry>| {
        let more = entries.split_off(entries.len().min(MOST_ROUTINE)).len();
        Section { title, style: PLAIN, entries, more }
    };
    let all = [
        whole("Waiting for you", NOTABLE, matters(&report.waiting)),
        whole("Failed", BAD, matters(&report.failed)),
        whole("Delivered", GOOD, report.delivered.iter().map(of_delivery).collect()),
        routine("Refused", report.refused.iter().map(of_refusal).collect()),
        routine("Finished", matters(&report.finished)),
        routine("Under way", matters(&report.at_work)),
        routine("Not started", matters(&report.not_started)),
    ];
    all.into_iter().filter(|section| !section.entries.is_empty()).collect()
}

fn title(report: &Report) -> String {
    let place = report.directory.as_deref().map(|directory| format!(" in {}", short(directory))).unwrap_or_default();
    let context = report.context.as_ref().map(|context| format!(" for {context}")).unwrap_or_default();
    format!("Since {}{place}{context}", local_time(report.since_usec))
}

/// The sentences at the top: how many of each kind there are, the cost, and the fleets.
fn overview(report: &Report, sections: &[Section]) -> Vec<String> {
    let number =
        |section: &Section| format!("{} {}", section.entries.len() + section.more, section.title.to_lowercase());
    let numbers = if sections.is_empty() {
        "Nothing has happened".into()
    } else {
        Vec::from_iter(sections.iter().map(number)).join(", ")
    };
    let Cost { cost_usd, calls, unpriced_calls, tokens } = report.cost;
    let unpriced =
        if unpriced_calls > 0 { format!(", of which {unpriced_calls} have no price") } else { String::new() };
    let cost =
        format!("Cost: {}, for {} in {}{unpriced}", Usd(cost_usd), count(tokens, "token"), count(calls, "model call"));
    let fleets = report.fleets.iter().map(|fleet| super::fleet(fleet).replace("\n  ", ". "));
    [numbers, cost].into_iter().chain(fleets).collect()
}

fn rest(more: usize) -> Option<String> {
    (more > 0).then(|| format!("… and {more} more, which --json lists"))
}

pub fn text(report: &Report) -> String {
    let sections = sections(report);
    let mut lines = vec![Line::of(BOLD, &title(report))];
    lines.extend(overview(report, &sections).iter().map(|sentence| Line::of(PLAIN, sentence).hanging(2)));
    for Section { title, style, entries, more } in sections {
        lines.extend([Line::default(), Line::of(style.bold(), title)]);
        for Entry { names, title, details } in entries {
            lines.push(
                Line::of(PLAIN, "  ").and(ACCENT, &names).and(PLAIN, "  ").and(BOLD, &title).hanging(INDENT.len()),
            );
            lines.extend(details.iter().flat_map(detail_lines));
        }
        lines.extend(rest(more).map(|rest| Line::of(PLAIN, "  ").and(DIM, &rest)));
    }
    let rows =
        |line: &Line| columns().filter(|_| line.hang.is_some()).map_or(vec![line.clone()], |width| line.wrapped(width));
    styled::ansi(&Vec::from_iter(lines.iter().flat_map(rows)))
}

fn detail_lines(detail: &Detail) -> Vec<Line> {
    let indented = |style, text: &str| Line::of(PLAIN, INDENT).and(style, text);
    match detail {
        Detail::Words(text) => vec![indented(PLAIN, text).hanging(INDENT.len())],
        Detail::Caution(text) => vec![indented(NOTABLE, text).hanging(INDENT.len())],
        Detail::Verbatim(lines) => lines.iter().map(|line| indented(DIM, "│ ").and(PLAIN, line)).collect(),
        Detail::Command(command) => vec![indented(NOTABLE, &format!("→ {command}"))],
        Detail::Summary(text) => {
            let mut lines = markdown::render(text);
            lines.retain(|line| line.width() > 0);
            if lines.len() > SUMMARY_LINES + 1 {
                lines.truncate(SUMMARY_LINES);
                lines.push(Line::of(DIM, "… the commit has the rest"));
            }
            let quoted =
                |line: &Line| indented(DIM, "│ ").then(line).hanging(INDENT.len() + 2 + line.hang.unwrap_or(0));
            lines.iter().map(quoted).collect()
        }
    }
}

/// Writes one line so that only what it has between backticks is markup.
fn words(text: &str) -> String {
    let line = one_line(text, 2000);
    let escaped = |text: &str| {
        let escape = |c: char| if r"\`*_~<[#&".contains(c) { format!("\\{c}") } else { c.into() };
        String::from_iter(text.chars().map(escape))
    };
    if line.contains("``") || line.matches('`').count() % 2 == 1 {
        return escaped(&line);
    }
    let part = |(at, text): (usize, &str)| if at % 2 == 1 { format!("`{text}`") } else { escaped(text) };
    line.split('`').enumerate().map(part).collect()
}

pub fn markdown(report: &Report) -> String {
    let sections = sections(report);
    let mut blocks = vec![format!("# {}", words(&title(report)))];
    blocks.extend(overview(report, &sections).iter().map(|sentence| words(sentence) + "."));
    for Section { title, entries, more, .. } in sections {
        blocks.push(format!("## {title}"));
        for Entry { names, title, details } in entries {
            blocks.push(format!("### {names}: {}", words(&title)));
            blocks.extend(details.iter().map(|detail| match detail {
                Detail::Words(text) => format!("- {}", words(text)),
                Detail::Caution(text) => format!("- **{}**", words(text)),
                Detail::Verbatim(lines) => fenced(&inert(&lines.join("\n"))),
                Detail::Summary(text) => format!("> {}", prose(&inert(text)).replace('\n', "\n> ")),
                Detail::Command(command) => format!("- → {}", words(&format!("`{command}`"))),
            }));
        }
        blocks.extend(rest(more));
    }
    paint(PLAIN, blocks.join("\n\n")) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_markdown_has_no_markup_but_its_code() {
        assert_eq!(words("__init__ <b> fails `test_a <b>`"), r"\_\_init\_\_ \<b> fails `test_a <b>`");
        assert_eq!(words("a ` and ![x](y)"), r"a \` and !\[x](y)");
    }
}
