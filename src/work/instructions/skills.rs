//! A repository's skills: folders of instructions that a model loads when their description fits its work.

use std::path::PathBuf;

use super::Project;
use crate::model::text::one_line;

const FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const MOST_SKILLS: usize = 100;
const DESCRIPTION_BYTES: usize = 400;

pub struct Skill {
    pub name: String,
    description: String,
    pub folder: PathBuf,
    pub body: String,
}

/// The skills of the agent's directory and of the project's top. Of two with one name, the first counts.
///
/// It stops at one more than a prompt lists.
pub fn of(project: &Project) -> Vec<Skill> {
    let mut skills: Vec<Skill> = Vec::new();
    for parent in [&project.directory, &project.top].into_iter().flat_map(|base| FOLDERS.map(|name| base.join(name))) {
        let mut folders: Vec<PathBuf> =
            std::fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        folders.sort();
        for skill in folders.into_iter().filter_map(|folder| read(project, folder)) {
            if skills.len() > MOST_SKILLS {
                return skills;
            }
            if skills.iter().all(|known| known.name != skill.name) {
                skills.push(skill);
            }
        }
    }
    skills
}

/// The list of skills for the model's prompt, if there are any.
pub(super) fn list(project: &Project, notices: &mut Vec<String>) -> Option<String> {
    let mut skills = of(project);
    if skills.len() > MOST_SKILLS {
        notices.push(format!("the project has over {MOST_SKILLS} skills; the model is told only of the first ones"));
        skills.truncate(MOST_SKILLS);
    }
    let lines: String = skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)).collect();
    (!lines.is_empty())
        .then(|| format!("The project's skills. Load one with load_skill when it fits your work:{lines}"))
}

fn read(project: &Project, folder: PathBuf) -> Option<Skill> {
    let text = project.read(&folder.join("SKILL.md")).ok()??.replace("\r\n", "\n");
    let (header, body) = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", &text));
    let parsed: serde_yaml::Value = serde_yaml::from_str(header).unwrap_or_default();
    // Many descriptions hold a colon, and so are not valid YAML.
    let on_its_line = |key: &str| header.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let field = |key: &str| parsed[key].as_str().or_else(|| on_its_line(key));
    let name = one_line(field("name").or(folder.file_name()?.to_str())?, 64);
    let description = one_line(field("description").unwrap_or(body), DESCRIPTION_BYTES);
    Some(Skill { name, description, body: body.trim().to_owned(), folder })
}
