//! The `load_skill` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input};
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::text::quoted;
use crate::work::instructions::{Project, skills};

/// Load the instructions of a skill. If there are any skills, the first message lists them.
#[derive(Deserialize, JsonSchema)]
pub struct LoadSkill {
    name: String,
}

impl Input for LoadSkill {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let all = skills::of(&Project::of_agent(call.cx, call.agent)?);
        if let Some(skill) = all.iter().find(|skill| skill.name.eq_ignore_ascii_case(self.name.trim())) {
            let heading =
                format!("The skill {}. The files that it names are in {}.\n", skill.name, skill.folder.display());
            return Ok(Block::Group(vec![Block::Remark(heading), Block::Text(skill.body.clone())]).into());
        }

        if call.engine()?.pin_skill(&self.name).is_ok() {
            return Ok(Block::Remark("It is now in the first message.".into()).into());
        }
        let names = Vec::from_iter(all.iter().map(|skill| skill.name.as_str())).join(", ");
        bail!(
            NotFound,
            "there is no skill {}; the project has {}",
            quoted(&self.name),
            if all.is_empty() { "none" } else { &names }
        )
    }
}
