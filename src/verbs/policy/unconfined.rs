//! Commands that are to run outside the sandbox: a model's request, and a project's rule.

use serde_json::Value;

use super::situation::Situation;
use crate::context::Context;
use crate::model::error::Result;
use crate::model::limits::REASON_BYTES;
use crate::model::policy::{Act, Cause, Confinement, JudgedCall, ToolVerdict};
use crate::model::text::{clip, one_line};
use crate::work::authorship::Authorship;

/// Why a held call may have to run outside the sandbox, if the model has not said why.
pub const HAS_RULE: &str = "the project has a rule to run it outside";

/// Changes the verdict on a command that a model or a rule wants out of the sandbox. A refusal stands.
pub fn judge(cx: &Context, situation: &Situation, input: &Value, judged: &mut JudgedCall) -> Result<()> {
    if judged.verdict == ToolVerdict::Refuse {
        return Ok(());
    }
    let ruling = by_rule(cx, situation, input["command"].as_str().unwrap_or_default())?;
    let is_asked = input["unconfined"] == true;
    let why =
        if is_asked { one_line(input["reason"].as_str().unwrap_or_default(), REASON_BYTES) } else { String::new() };
    let (verdict, reason) = match ruling {
        Some(ruling) => ruling,
        None if !is_asked => return Ok(()),
        None if why.is_empty() => {
            (ToolVerdict::Refuse, "`unconfined` needs a `reason` for the operator; call again with one".into())
        }
        None if judged.verdict == ToolVerdict::Hold => {
            (ToolVerdict::Hold, format!("it asks to leave the sandbox, and {}", judged.reason))
        }
        None => (ToolVerdict::Hold, "it asks to leave the sandbox".into()),
    };
    (judged.verdict, judged.reason, judged.cause) = (verdict, reason, Cause::Unconfined);
    if verdict == ToolVerdict::Pass {
        judged.confinement = Confinement::Unconfined;
    } else if why.is_empty() {
        judged.approval.needs_unconfined = Some(HAS_RULE.into());
    } else {
        judged.approval.needs_unconfined = Some(format!("the model says “{}”", clip(&why, 400)));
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
