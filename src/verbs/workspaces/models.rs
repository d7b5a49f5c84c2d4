//! Models: setting them, listing them, and choosing one for a new agent.

use super::prepare::{self, Roles, scope};
use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::conversation::configs;
use crate::model::error::{Error, Result, bail, error};
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::name::{ConfigName, ProviderName, RoleName, WorkspaceName};
use crate::model::op::Op;
use crate::model::options::{Listing, SetModel};
use crate::model::provider::{Effort, ModelChoice, ModelSetting, Provider, Role, effective};
use crate::model::window::LEAST_TOKENS;
use crate::store::{learned, providers};

pub fn set_model(cx: &Context, op: &mut Op, [provider, model]: [&str; 2], options: SetModel) -> Result<ModelSetting> {
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.lock(Lock::Providers);
    let provider = named(&cx.db.read(|db| providers::visible(db, workspace.as_ref()))?, &provider.parse()?)?;
    let choice = choice(&provider, model, options.max_output_tokens, options.effort)?;
    if options.window.is_some_and(|tokens| (1..LEAST_TOKENS).contains(&tokens)) {
        bail!(InvalidArgs, "option `window`: yog's prompt and tools need at least {LEAST_TOKENS} tokens");
    }
    if let Some(role) = &options.role {
        let name = workspace.clone().unwrap_or_else(WorkspaceName::home);
        Role::named(&prepare::ensure(cx, &Workspace::named(&cx.paths, &name))?, role)?;
    }
    let mut setting = ModelSetting { workspace, role: options.role, choice, window: None };
    if options.window.is_some() {
        keep_effort(cx, &mut setting)?;
    }
    store_model(cx, &setting)?;
    setting.window = cx.db.write(|db| {
        learned::forget(db, &provider.url)?;
        if let Some(tokens) = options.window {
            learned::set_window(db, &provider.name, model, Some(tokens).filter(|tokens| *tokens > 0))?;
        }
        learned::window(db, &provider.name, model)
    })?;
    let role = setting.role.as_ref().map_or("every role".into(), |role| format!("the role {role}"));
    op.summary = format!("Set the model for {role} to {} on {}", setting.choice.model, provider.name);
    Ok(setting)
}

/// Copies the effort from an earlier setting of the same model. Whoever only sets its window does not mean to lose
/// that.
fn keep_effort(cx: &Context, setting: &mut ModelSetting) -> Result<()> {
    let is_same = |earlier: &ModelSetting| {
        (&earlier.workspace, &earlier.role) == (&setting.workspace, &setting.role)
            && (&earlier.choice.provider, &earlier.choice.model) == (&setting.choice.provider, &setting.choice.model)
    };
    if let Some(earlier) = cx.db.read(providers::models)?.into_iter().find(is_same) {
        setting.choice.effort = setting.choice.effort.or(earlier.choice.effort);
    }
    Ok(())
}

/// Stores a model setting, and writes it into the roles of the workspaces that it is for.
pub(super) fn store_model(cx: &Context, setting: &ModelSetting) -> Result<()> {
    cx.db.write(|db| providers::set_model(db, setting))?;
    let roles = setting.role.as_ref().map_or(Roles::All, Roles::Only);
    match &setting.workspace {
        Some(name) => prepare::apply_models(cx, &Workspace::named(&cx.paths, name), roles).map(drop),
        None => {
            for workspace in Workspace::all(&cx.paths) {
                // One damaged workspace must not keep the model from the others.
                if let Err(cause) = prepare::apply_models(cx, &workspace, roles) {
                    log::warn!("The workspace {} keeps its models: {cause}", workspace.name);
                }
            }
            Ok(())
        }
    }
}

pub(super) fn choice(
    provider: &Provider,
    model: &str,
    max_output_tokens: Option<u32>,
    effort: Option<Effort>,
) -> Result<ModelChoice> {
    let model = checked_id(model)?;
    if max_output_tokens == Some(0) {
        bail!(InvalidArgs, "option `max_output_tokens`: it must be above zero");
    }
    let max_output_tokens = max_output_tokens.or(Some(provider.protocol.default_output_tokens()));
    Ok(ModelChoice { provider: provider.name.clone(), model, max_output_tokens, effort })
}

pub(super) fn checked_id(model: &str) -> Result<String> {
    // The id is escaped and becomes part of a file name.
    require_text("model id", model, WORD_BYTES / 2)?;
    if model.contains(|c: char| c.is_whitespace() || c.is_control()) || model == "tool" {
        bail!(InvalidArgs, "{model:?} is not a model id; use the id that the provider lists");
    }
    Ok(model.to_owned())
}

fn named(known: &[Provider], name: &ProviderName) -> Result<Provider> {
    let provider = known.iter().find(|provider| provider.name == *name).cloned();
    provider.ok_or_else(|| error!(NotFound, "there is no provider {name}; `yog provider add {name}` adds it"))
}

pub fn no_provider() -> Error {
    error!(
        NotEnabled,
        "no model provider is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY and run `yog start` again, or run \
         `yog provider add NAME --url URL` and then `yog model NAME MODEL`"
    )
}

/// Returns the model that a new agent will call. It changes nothing, so that a Start with no model leaves no trace.
pub fn choose(
    cx: &Context,
    workspace: &Workspace,
    role: &RoleName,
    provider: Option<&ProviderName>,
    model: Option<&str>,
) -> Result<ModelChoice> {
    let (known, settings) =
        cx.db.read(|db| Ok((providers::visible(db, Some(&workspace.name))?, providers::models(db)?)))?;
    let Some(first) = known.first() else { return Err(no_provider()) };
    let usual = usual_choice(workspace, role, &known, &settings)?;
    let Some(model) = model else {
        // This refuses a provider that was named with no model.
        named_provider(&known, provider, None)?;
        return usual.ok_or_else(|| error!(NotEnabled, "no model is chosen; run `yog model {} MODEL`", first.name));
    };
    let (provider, model) = provider_for(&known, provider, model, usual.as_ref())?;
    let usual = usual.filter(|usual| usual.provider == provider.name);
    choice(&provider, model, usual.and_then(|usual| usual.max_output_tokens), None)
}

/// Returns the role's model in the workspace's config, or else the one that SetModel chose. Its provider must be known.
fn usual_choice(
    workspace: &Workspace,
    role: &RoleName,
    known: &[Provider],
    settings: &[ModelSetting],
) -> Result<Option<ModelChoice>> {
    let mut own = None;
    if workspace.exists() {
        own = Some(Role::named(&configs::roles(workspace, &ConfigName::default())?, role)?.choice.clone());
    }
    let set = effective(settings, &workspace.name, role).map(|setting| setting.choice.clone());
    Ok(own.into_iter().chain(set).find(|usual| named(known, &usual.provider).is_ok()))
}

/// Finds the provider of a model that the caller named. Returns it with the model's id, less any `PROVIDER/` used.
fn provider_for<'a>(
    known: &[Provider],
    asked: Option<&ProviderName>,
    model: &'a str,
    usual: Option<&ModelChoice>,
) -> Result<(Provider, &'a str)> {
    if let Some(named) = named_provider(known, asked, Some(model))? {
        return Ok(named);
    }
    match (usual, known) {
        (Some(usual), _) => Ok((named(known, &usual.provider)?, model)),
        (None, [only]) => Ok((only.clone(), model)),
        (None, _) => bail!(Ambiguous, "several providers could serve {model}; write it as PROVIDER/{model}"),
    }
}

/// Returns the provider that the caller has named, by itself or as `PROVIDER/` before the model, with the model's id.
pub fn named_provider<'a>(
    known: &[Provider],
    asked: Option<&ProviderName>,
    model: Option<&'a str>,
) -> Result<Option<(Provider, &'a str)>> {
    let by_prefix = |(prefix, id): (&str, &'a str)| Some((named(known, &prefix.parse().ok()?).ok()?, id));
    match (asked, model) {
        (Some(name), Some(model)) => Ok(Some((named(known, name)?, model))),
        (Some(_), None) => bail!(InvalidArgs, "a provider was named with no model; name both"),
        (None, model) => Ok(model.and_then(|model| model.split_once('/')).and_then(by_prefix)),
    }
}

pub fn models(cx: &Context, _: [&str; 0], options: Listing) -> Result<Vec<ModelSetting>> {
    let applies = |setting: &ModelSetting| {
        options.workspace.is_none() || setting.workspace.is_none() || setting.workspace == options.workspace
    };
    let key = |ModelSetting { role, workspace, .. }: &ModelSetting| {
        format!(
            "{}@{}",
            role.as_ref().map_or("", RoleName::as_str),
            workspace.as_ref().map_or("", WorkspaceName::as_str)
        )
    };
    let mut settings = options.paging().apply(cx.db.read(providers::models)?.into_iter().filter(applies), key)?;
    for ModelSetting { choice, window, .. } in &mut settings {
        *window = cx.db.read(|db| learned::window(db, &choice.provider, &choice.model))?;
    }
    Ok(settings)
}

pub fn roles(cx: &Context, _: [&str; 0], options: Listing) -> Result<Vec<Role>> {
    let workspace = prepare::named_or_home(cx, options.workspace.as_ref())?;
    options.paging().apply(configs::roles(&workspace, &ConfigName::default())?, |role| role.role.to_string())
}
