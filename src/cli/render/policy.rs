//! Rules, verdicts, prices and spending.

use std::path::PathBuf;

use serde_json::Value;

use super::{local_time, short};
use crate::cli::out::{ACCENT, DIM, GOOD, NOTABLE, PLAIN, lines};
use crate::cli::table::{Cell, absent, cell, detail_row, maybe, styled, table, whole};
use crate::model::held::call_lines;
use crate::model::policy::RuleRecord;
use crate::model::record::{self, Map};
use crate::model::spend::{Grouping, PricedModel, Rates, Spent, Usd};
use crate::model::time::Usec;
use crate::styled::fields;

fn verdict(word: &str) -> Cell {
    fields::verdict(word).into()
}

pub fn rules(records: &[RuleRecord]) -> String {
    let within =
        |project: &Option<PathBuf>| project.as_ref().map(|top| format!(" in {}", short(top))).unwrap_or_default();
    let row = |record: &RuleRecord| match record {
        RuleRecord::Act(part) => [verdict(part.verdict.as_str()), cell(part.class), whole(PLAIN, &part.reason)],
        RuleRecord::Class { class, verdict: given, project } => {
            [verdict(given.as_str()), cell(class), cell(format_args!("every call of this class{}", within(project)))]
        }
        RuleRecord::Rule { command, class, verdict: given, project, unconfined } => {
            let how = if unconfined.is_some() { " outside the sandbox" } else { "" };
            [
                given.map_or_else(absent, |given| verdict(given.as_str())),
                maybe(*class),
                cell(format_args!("`{command}`{how}{}, by config.yaml", within(project))),
            ]
        }
        RuleRecord::Answer(answer) => {
            let what =
                format!("`{}` for the {} {}; yog forget {}", answer.kind, answer.scope, answer.target, answer.id);
            [verdict(answer.verdict.as_str()), absent(), cell(what)]
        }
        RuleRecord::Allow { project, path } => {
            [styled(GOOD, "allow"), absent(), cell(format_args!("writing {} from {}", short(path), short(project)))]
        }
    };
    table(["VERDICT", "CLASS", "WHAT"], records.iter().map(row), "No rules.")
}

/// Renders verdicts, which come newest first. Like a log, the table ends with the newest.
pub fn verdicts(rows: &[Map]) -> String {
    let rows_of = |row: &Map| {
        let text = |key| record::text(row, key);
        let time = local_time(Usec(row.get("ts_usec").and_then(Value::as_i64).unwrap_or_default()));
        let (tool, call) = row.get("argv").and_then(|argv| argv[0].as_str().zip(argv[1].as_str())).unwrap_or_default();
        let mut below = Vec::new();
        let mut why = text("reason").to_owned();
        // A call that passed by itself may be cut to the screen. One that anybody was asked about is not.
        let is_routine = text("verdict") == "pass" && text("judge") == "tool" && !row.contains_key("unconfined");
        if call.contains('\n') || (!is_routine && !why.contains(call)) {
            below = call_lines(tool, call);
        } else if !why.contains(call) {
            why += &format!(": {call}");
        }
        if !call.is_empty() && text("judge") == "tool" {
            below.extend(text("stdout").lines().map(|part| format!("Also held: {part}")));
        }
        let detail = |text: String| if is_routine { cell(text) } else { whole(PLAIN, text) };
        let first = [
            styled(DIM, time),
            styled(ACCENT, text("agent")),
            cell(text("judge")),
            verdict(text("verdict")),
            detail(why),
        ];
        let below = below.into_iter().map(|line| detail_row(detail(line)));
        Vec::from_iter([first].into_iter().chain(below))
    };
    table(["TIME", "AGENT", "JUDGE", "VERDICT", "WHY"], rows.iter().rev().flat_map(rows_of), "No verdicts.")
}

pub fn spend(by: Grouping, rows: &[Spent]) -> String {
    let row = |Spent { group, calls, usage, cost_usd, unpriced_calls }: &Spent| {
        let cost = match (cost_usd.map(Usd), unpriced_calls) {
            (Some(cost), 0) => cell(cost),
            (Some(cost), unpriced) => styled(NOTABLE, format_args!("{cost}, and {unpriced} unpriced")),
            (None, _) => styled(NOTABLE, "unpriced"),
        };
        let [input, output, read, written] = super::steps::token_cells(usage);
        [maybe(Some(group).filter(|group| !group.is_empty())), cell(calls), input, output, read, written, cost]
    };
    table(
        [&by.as_str().to_uppercase(), "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"],
        rows.iter().map(row),
        "Nothing has been spent.",
    ) + &super::steps::estimate_note(rows.iter().map(|row| &row.usage))
}

pub fn prices(prices: &[PricedModel]) -> String {
    let rows = |PricedModel { provider, model, price, source }: &PricedModel| {
        let long = price.long_prompt.map(|long| (format!("{model}, above {} tokens", long.above_tokens), long.rates));
        let row = |(model, rates): (String, Rates)| {
            let [input, output, read, written] =
                [rates.input, rates.output, rates.cache_read, rates.cache_write].map(cell);
            let set_by = styled(DIM, if source.is_some() { "yog" } else { "you" });
            [cell(provider), cell(model), input, output, read, written, set_by]
        };
        Vec::from_iter([(model.clone(), price.rates)].into_iter().chain(long).map(row))
    };
    let source = prices
        .iter()
        .find_map(|priced| priced.source.as_ref())
        .map(|source| format!("Per million tokens. yog's are from {source}."));
    table(
        ["PROVIDER", "MODEL", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "SET BY"],
        prices.iter().flat_map(rows),
        "No prices.",
    ) + &lines(source)
}
