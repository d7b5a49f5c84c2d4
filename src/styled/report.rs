//! The report's sections and words, which every face shows, and the report as a Markdown page.

use anstyle::Style;

use super::document::{fenced, prose, words};
use super::words::{local_time, short};
use super::{BAD, GOOD, NOTABLE, PLAIN, fields};
use crate::model::delivery::DeliveryRecord;
use crate::model::handle::Handle;
use crate::model::name::TaskId;
use crate::model::report::{Cost, Matter, Refused, Report};
use crate::model::spend::Usd;
use crate::model::text::{count, inert};

/// How many entries are shown of a section that asks nothing of the operator. JSON has all of them.
const MOST_ROUTINE: usize = 20;

pub struct Section {
    pub title: &'static str,
    pub style: Style,
    pub entries: Vec<Entry>,
    /// How many entries are left out.
    pub more: usize,
}

pub struct Entry {
    /// The task and the agent.
    pub names: String,
    pub title: String,
    pub details: Vec<Detail>,
}

pub enum Detail {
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
    if !matter.lines.is_empty() {
        details.push(Detail::Verbatim(matter.lines.clone()));
    }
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
pub fn sections(report: &Report) -> Vec<Section> {
    let matters = |matters: &[Matter]| Vec::from_iter(matters.iter().map(of_matter));
    let omitted = report.omitted.unwrap_or_default();
    let whole = |title, style, entries, more| Section { title, style, entries, more };
    let routine = |title, mut entries: Vec<Entry>, omitted| {
        let more = entries.split_off(entries.len().min(MOST_ROUTINE)).len() + omitted;
        Section { title, style: PLAIN, entries, more }
    };
    let all = [
        whole("Waiting for you", NOTABLE, matters(&report.waiting), omitted.waiting),
        whole("Failed", BAD, matters(&report.failed), omitted.failed),
        whole("Delivered", GOOD, report.delivered.iter().map(of_delivery).collect(), 0),
        routine("Refused", report.refused.iter().map(of_refusal).collect(), 0),
        routine("Finished", matters(&report.finished), omitted.finished),
        routine("Under way", matters(&report.at_work), omitted.at_work),
        routine("Not started", matters(&report.not_started), omitted.not_started),
    ];
    all.into_iter().filter(|section| !section.entries.is_empty()).collect()
}

pub fn title(report: &Report) -> String {
    let place = report.directory.as_deref().map(|directory| format!(" in {}", short(directory))).unwrap_or_default();
    let context = report.context.as_ref().map(|context| format!(" for {context}")).unwrap_or_default();
    format!("Since {}{place}{context}", local_time(report.since_usec))
}

/// The sentences at the top: how many of each kind there are, the cost, and the fleets.
pub fn overview(report: &Report, sections: &[Section]) -> Vec<String> {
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
    let fleets = report.fleets.iter().map(fields::fleet_in_one_line);
    [numbers, cost].into_iter().chain(fleets).collect()
}

/// Says how many entries of a section are left out, if any are.
pub fn rest(more: usize) -> Option<String> {
    (more > 0).then(|| format!("… and {more} more, which --json lists"))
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
    inert(&blocks.join("\n\n")).into_owned() + "\n"
}
