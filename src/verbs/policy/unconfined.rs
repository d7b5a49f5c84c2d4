//! Commands that are to run outside the sandbox: a model's request, and a project's rule.

use serde_json::Value;

use super::rules::Situation;
use crate::context::Context;
use crate::model::error::Result;
use crate::model::limits::REASON_BYTES;
use crate::model::policy::{Act, Cause, Confinement, JudgedCall, ToolVerdict};
use crate::model::text::{clip, one_line};
use crate::work::authorship::Authorship;

/// Changes the verdict on a command that a model or a rule wants out of the sandbox. A refusal stands.
pub fn judge(cx: &Context, situation: &Situation, input: &Value, judged: &mut JudgedCall) -> Result<()> {
    if judged.verdict == ToolVerdict::Refuse {
        return Ok(());
    }
    let ruling = by_rule(cx, situation, input["command"].as_str().unwrap_or_default())?;
    let asked =
        input["reason"].as_str().map(|reason| one_line(reason, REASON_BYTES)).filter(|reason| !reason.is_empty());
    let asked = (input["unconfined"] == true).then_some(asked);
    let (verdict, reason) = match (ruling, &asked) {
        (Some(ruling), _) => ruling,
        (None, Some(Some(_))) if judged.verdict == ToolVerdict::Hold => {
            (ToolVerdict::Hold, format!("it asks to leave the sandbox, and {}", judged.reason))
        }
        (None, Some(Some(_))) => (ToolVerdict::Hold, "it asks to leave the sandbox".into()),
        (None, Some(None)) => {
            (ToolVerdict::Refuse, "`unconfined` needs a `reason` for the operator; call again with one".into())
        }
        (None, None) => return Ok(()),
    };
    (judged.verdict, judged.reason, judged.cause) = (verdict, reason, Cause::Unconfined);
    match (verdict, asked.flatten()) {
        (ToolVerdict::Pass, _) => judged.confinement = Confinement::Unconfined,
        (_, Some(why)) => judged.approval.needs_unconfined = Some(format!("the model says “{}”", clip(&why, 400))),
        (_, None) => judged.approval.needs_unconfined = Some("the project has a rule to run it outside".into()),
    }
    Ok(())
}

/// Returns the verdict of the project's `unconfined` rule for exactly this line, if it has one.
pub fn by_rule(cx: &Context, situation: &Situation, line: &str) -> Result<Option<(ToolVerdict, String)>> {
    let Situation { guards, site, rules, confines, .. } = situation;
    let Some(rule) = guards.unconfined.iter().find(|rule| rule.command == line.trim_matches([' ', '\n'])) else {
        return Ok(None);
    };
    let name = format!("the project's rule that runs `{}` outside the sandbox", rule.command);
    let hold = |why: &str| Ok(Some((ToolVerdict::Hold, format!("{name} does not apply, because {why}"))));
    if rules.revoked {
        return hold("the agent's rights are revoked");
    }
    // Anywhere else the same line would read other files.
    if site.cwd != site.top {
        return hold("the agent is not at the project's top");
    }
    let authorship = Authorship::of(cx, confines)?;
    for file in &rule.files {
        if let Some(doubt) = authorship.doubt_about(file)? {
            return hold(&format!("{} {doubt}", file.display()));
        }
    }
    Ok(Some((ToolVerdict::Pass, format!("{name} applies"))))
}

/// Says why a held command is likely to fail in the sandbox.
pub fn need_of(situation: &Situation, acts: &[Act]) -> Option<String> {
    let (act, need) = acts.iter().find_map(|act| Some((act, act.needs_outside()?)))?;
    let name = act.kind.as_deref().or(act.program())?;
    situation.guards.sandbox.enabled.then(|| format!("`{name}` needs {need}"))
}
