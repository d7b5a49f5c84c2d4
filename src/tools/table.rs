//! Every tool that a model can have.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::files::{self, FileTool};
use super::{Answer, Call, Input, agents, lookup, parse, shell, skill, task};
use crate::context::Context;
use crate::model::error::Result;
use crate::model::job::{AWAIT_JOBS, MISSING_TOOL};
use crate::model::mcp::Declaration;
use crate::model::policy::{Act, Class, Site};
use crate::substrate::program::FileTools;

pub struct Tool {
    pub name: &'static str,
    /// A role has the tool if its `tools:` list has the tool's own name, or one of these.
    grants: &'static [&'static str],
    pub class: Class,
    /// What the model is told: the doc comments of the input's type, and of its fields.
    schema: fn() -> Value,
    /// What a call would do. It is `None` if the tool's class says it all, or if the arguments are wrong.
    pub(super) acts: fn(&Context, &Tool, &Value, &Site) -> Option<Vec<Act>>,
    pub(super) run: fn(&Call<'_>) -> Result<Answer>,
    /// The part of a file tool that runs in the sandbox.
    pub(super) confined: Option<files::Work>,
}

pub const TOOLS: &[Tool] = &[
    tool::<shell::Bash>("bash", &[], Class::Unknown),
    tool::<shell::Job>("job", &["bash"], Class::Read),
    file_tool::<files::ReadFile>("read_file", &[], Class::Read),
    file_tool::<files::Grep>("grep", &["read_file"], Class::Read),
    file_tool::<files::Glob>("glob", &["read_file"], Class::Read),
    file_tool::<files::Edit>("edit", &["apply_patch"], Class::Write),
    file_tool::<files::Write>("write", &["apply_patch"], Class::Write),
    file_tool::<files::ApplyPatch>("apply_patch", &[], Class::Write),
    // Any result can be shrunk to a handle, so every role that has a tool has this one.
    tool::<lookup::ReadToolOutput>("read_tool_output", &[ANY], Class::Read),
    tool::<agents::Cd>("cd", &[], Class::Read),
    tool::<skill::LoadSkill>("load_skill", &[], Class::Read),
    tool::<agents::Dispatch>("dispatch", &[], Class::Process),
    tool::<agents::Message>("message", &[], Class::Process),
    tool::<agents::Ask>("ask", &["message", "load_skill"], Class::Read),
    tool::<lookup::Search>("search", &["search_history"], Class::Read),
    tool::<lookup::SearchHistory>("search_history", &[], Class::Read),
    tool::<lookup::Resolve>("resolve", &["search_history"], Class::Read),
    tool::<lookup::Note>("note", &["remember"], Class::Write),
    tool::<lookup::Remember>("remember", &[], Class::Write),
    tool::<task::Task>(task::NAME, &["bash", "remember"], Class::Write),
    tool::<shell::AwaitJobs>(AWAIT_JOBS, &["bash"], Class::Read),
    tool::<agents::Missing>(MISSING_TOOL, &[], Class::Read),
];

/// The tools that need nothing of litany's, beside the file tools.
const FOR_PROGRAMS: [&str; 9] =
    ["bash", "job", "read_tool_output", "load_skill", "ask", "search", "resolve", "note", task::NAME];

const ANY: &str = "*";

const fn tool<I: Input>(name: &'static str, grants: &'static [&'static str], class: Class) -> Tool {
    Tool {
        name,
        grants,
        class,
        schema: schema::<I>,
        acts: |cx, _, input, site| parse::<I>(input).ok()?.acts(cx, site),
        run: |call| parse::<I>(call.input)?.run(call),
        confined: None,
    }
}

const fn file_tool<F: FileTool>(name: &'static str, grants: &'static [&'static str], class: Class) -> Tool {
    Tool {
        name,
        grants,
        class,
        schema: schema::<F>,
        acts: |_, tool, input, site| Some(files::acts(tool, &parse::<F>(input).ok()?.paths(), site)),
        run: |call| files::run_confined(call, &parse::<F>(call.input)?.paths()),
        confined: Some(|input, bytes| parse::<F>(input)?.work(bytes)),
    }
}

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    pub fn is_granted_by(&self, list: &[String]) -> bool {
        self.name == MISSING_TOOL
            || list.iter().any(|grant| grant == self.name || self.grants.iter().any(|own| own == grant || *own == ANY))
    }

    /// The names in `tools:` lists that give the tool, beside its own. A rule for one of those holds for it too.
    pub(super) fn other_names(&self) -> impl Iterator<Item = &'static str> {
        self.grants.iter().copied()
    }

    /// Whether a program with these file tools of its own gets the tool.
    pub fn is_for_program(&self, own: FileTools) -> bool {
        match (self.confined, own) {
            (None, _) => FOR_PROGRAMS.contains(&self.name),
            (Some(_), FileTools::All) => false,
            (Some(_), FileTools::Writing) => self.class == Class::Read,
            (Some(_), FileTools::None | FileTools::Unknown) => true,
        }
    }

    pub fn declaration(&self) -> Declaration {
        let mut schema = (self.schema)();
        let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
        let description = description.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        Declaration { name: self.name.into(), description, schema }
    }
}

/// The schema of an input, in the small part of JSON Schema that every provider takes. Gemini takes the least.
fn schema<I: JsonSchema>() -> Value {
    let plain = |schema: &mut schemars::Schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, _| {
            ["type", "description", "properties", "required", "items", "enum"].contains(&key.as_str())
        });
        // An argument that may be left out is not one that may be null.
        if let Some(Value::Array(types)) = schema.get_mut("type") {
            schema["type"] = types.swap_remove(0);
        }
        if let Some(Value::Array(words)) = schema.get_mut("enum") {
            words.retain(|word| !word.is_null());
        }
        // A doc comment's lines are wrapped for the source, and a blank one separates its paragraphs.
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = Vec::from_iter(text.split("\n\n").map(|paragraph| paragraph.replace('\n', " "))).join("\n");
        }
    };
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(RecursiveTransform(plain)).into_generator().into_root_schema_for::<I>().to_value()
}
