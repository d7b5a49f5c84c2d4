//! Providers and models: setting them, listing them, and choosing one for a new agent.

use super::Context;
use super::workspaces::{self, Roles};
use crate::model::error::{Doing, Error, Result, bail, error};
use crate::model::health::Done;
use crate::model::limits::{KEY_BYTES, WORD_BYTES, require_text};
use crate::model::name::{ProviderName, RoleName, WorkspaceName};
use crate::model::op::Op;
use crate::model::options::{AddProvider, Listing, Scope, SetModel};
use crate::model::provider::{
    AddedProvider, Key, ModelChoice, ModelSetting, Preset, Protocol, Provider, Role, effective,
};
use crate::provider::keys;
use crate::store::providers;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::settings::Settings;

/// Adds a provider, or changes what is given of one that exists.
pub fn add(cx: &Context, op: &mut Op, [name]: [&str; 1], options: AddProvider) -> Result<AddedProvider> {
    let name: ProviderName = name.parse()?;
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.exclusive("providers", "");
    let old = cx.db.read(providers::all)?.into_iter().find(|old| old.name == name && old.workspace == workspace);
    let preset = Preset::named(&name);
    let Some(url) =
        options.url.as_deref().or(old.as_ref().map(|old| old.url.as_str())).or(preset.map(|preset| preset.url))
    else {
        bail!(
            InvalidArgs,
            "yog does not know where {name} is; give its URL, as in `yog provider add {name} --url http://localhost:8080/v1`"
        );
    };
    // Servers that stand in for OpenAI all speak its older protocol, and few its newer.
    let usual =
        preset.filter(|preset| preset.url == url.trim_end_matches('/') || preset.protocol != Protocol::OpenaiResponses);
    let protocol = options.protocol.or(old.as_ref().map(|old| old.protocol)).or(usual.map(|preset| preset.protocol));
    let protocol = protocol.unwrap_or(Protocol::OpenaiChat);
    let url = base_url(url, protocol)?;
    let key = options.key.map(checked_key).transpose()?;

    let mut key_file = old.and_then(|old| old.key_file);
    if key.is_none()
        && key_file.is_none()
        && preset.is_some_and(|preset| preset.variables.is_some() && preset.url == url)
    {
        bail!(InvalidArgs, "{name} needs a key; pipe it into `yog provider add {name} --key-stdin`");
    }
    if let Some(key) = key {
        keys::write(key_file.insert(cx.paths.key_file(workspace.as_ref(), &name)), &key)?;
    }
    let provider = Provider { name, workspace, url, protocol, key_file };
    cx.db.write(|db| providers::put(db, &provider))?;

    if let (Some(model), []) = (preset.and_then(|preset| preset.model), &cx.db.read(providers::models)?[..]) {
        let choice = choice(&provider, model, None)?;
        store_model(cx, &ModelSetting { workspace: provider.workspace.clone(), role: None, choice })?;
    }
    let in_use = |setting: &ModelSetting| setting.choice.provider == provider.name;
    let model = cx.db.read(providers::models)?.into_iter().find(in_use).map(|setting| setting.choice.model);
    op.summary = format!("Added the provider {} at {}", provider.name, provider.url);
    Ok(AddedProvider { provider, model })
}

fn base_url(text: &str, protocol: Protocol) -> Result<String> {
    require_text("URL", text, KEY_BYTES)?;
    let url = reqwest::Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url =
        url.ok_or_else(|| error!(InvalidArgs, "the URL must look like http://HOST:PORT/v1 or https://HOST/v1"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        bail!(
            InvalidArgs,
            "the URL has a password or a query, which every row would show; give the key with --key-stdin"
        );
    }
    // brazen adds the rest of the path, and expects `/v1` from one protocol's URL and not from the other's.
    let base = url.as_str().trim_end_matches('/');
    Ok(match protocol {
        Protocol::OpenaiChat | Protocol::OpenaiResponses if url.path() == "/" => format!("{base}/v1"),
        Protocol::OpenaiChat => base.trim_end_matches("/chat/completions").to_owned(),
        Protocol::AnthropicMessages => base.trim_end_matches("/messages").trim_end_matches("/v1").to_owned(),
        _ => base.to_owned(),
    })
}

fn checked_key(key: Key) -> Result<Key> {
    let text = key.0.trim_start_matches('\u{feff}').trim();
    require_text("key", text, KEY_BYTES)?;
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!(InvalidArgs, "the key has a blank, a line break or a character that is not ASCII; give the key alone");
    }
    Ok(Key(text.to_owned()))
}

/// Removes a provider, its key, and the model settings that need it.
pub fn remove(cx: &Context, op: &mut Op, [name]: [&str; 1], options: Scope) -> Result<Done> {
    let name: ProviderName = name.parse()?;
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.exclusive("providers", "");
    cx.db.write(|db| {
        if !providers::remove(db, workspace.as_ref(), &name)? {
            bail!(NotFound, "there is no provider {name}; `yog provider list` shows them");
        }
        for setting in providers::models(db)? {
            if providers::visible(db, setting.workspace.as_ref())?
                .iter()
                .all(|left| left.name != setting.choice.provider)
            {
                providers::remove_model(db, &setting)?;
            }
        }
        Ok(())
    })?;
    let key_file = cx.paths.key_file(workspace.as_ref(), &name);
    if key_file.exists() {
        std::fs::remove_file(&key_file).doing(format_args!("remove {}", key_file.display()))?;
    }
    op.summary = format!("Removed the provider {name}");
    Ok(Done { summary: op.summary.clone() })
}

pub fn set_model(cx: &Context, op: &mut Op, [provider, model]: [&str; 2], options: SetModel) -> Result<ModelSetting> {
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.exclusive("providers", "");
    let provider = named(&cx.db.read(|db| providers::visible(db, workspace.as_ref()))?, &provider.parse()?)?;
    let choice = choice(&provider, model, options.max_output_tokens)?;
    if let Some(role) = &options.role {
        let name = workspace.clone().unwrap_or_else(WorkspaceName::home);
        workspaces::ensure(cx, &Workspace::named(&cx.paths, &name))?.role(role)?;
    }
    let setting = ModelSetting { workspace, role: options.role, choice };
    store_model(cx, &setting)?;
    let role = setting.role.as_ref().map_or("every role".into(), |role| format!("the role {role}"));
    op.summary = format!("Set the model for {role} to {} on {}", setting.choice.model, provider.name);
    Ok(setting)
}

fn store_model(cx: &Context, setting: &ModelSetting) -> Result<()> {
    cx.db.write(|db| providers::set_model(db, setting))?;
    let roles = setting.role.as_ref().map_or(Roles::All, Roles::Only);
    match &setting.workspace {
        Some(name) => workspaces::apply_models(cx, &Workspace::named(&cx.paths, name), roles).map(drop),
        None => {
            for workspace in Workspace::all(&cx.paths) {
                // One damaged workspace must not keep the model from the others.
                if let Err(cause) = workspaces::apply_models(cx, &workspace, roles) {
                    log::warn!("The workspace {} keeps its models: {cause}", workspace.name);
                }
            }
            Ok(())
        }
    }
}

fn choice(provider: &Provider, model: &str, max_output_tokens: Option<u32>) -> Result<ModelChoice> {
    // Escaped, it becomes part of a file name.
    require_text("model id", model, WORD_BYTES / 2)?;
    if model.contains(|c: char| c.is_whitespace() || c.is_control()) || model == "tool" {
        bail!(InvalidArgs, "{model:?} is not a model id; use the id that the provider lists");
    }
    if max_output_tokens == Some(0) {
        bail!(InvalidArgs, "option `max_output_tokens`: it must be above zero");
    }
    let max_output_tokens = max_output_tokens.or(Some(provider.protocol.default_output_tokens()));
    Ok(ModelChoice { provider: provider.name.clone(), model: model.to_owned(), max_output_tokens })
}

fn scope(cx: &Context, op: &mut Op, workspace: Option<WorkspaceName>) -> Result<Option<WorkspaceName>> {
    op.workspace.clone_from(&workspace);
    workspace.map(|name| Workspace::existing(&cx.paths, &name).map(|_| name)).transpose()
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

/// The model that a new agent will call. It changes nothing, so that a Start with no model leaves no trace.
pub(super) fn choose(
    cx: &Context,
    workspace: &Workspace,
    role: &RoleName,
    provider: Option<&ProviderName>,
    model: Option<&str>,
) -> Result<ModelChoice> {
    let (known, settings) =
        cx.db.read(|db| Ok((providers::visible(db, Some(&workspace.name))?, providers::models(db)?)))?;
    let Some(first) = known.first() else { return Err(no_provider()) };
    let own = workspace
        .exists()
        .then(|| Settings::read(&Repo::open(workspace)?, &Default::default())?.role(role))
        .transpose()?;
    let set = effective(&settings, &workspace.name, role).map(|setting| setting.choice.clone());
    let usual = own.map(|role| role.choice).into_iter().chain(set).find(|usual| named(&known, &usual.provider).is_ok());
    let unset = || error!(NotEnabled, "no model is chosen; run `yog model {} MODEL`", first.name);

    let Some(model) = model else {
        return if provider.is_some() {
            Err(error!(InvalidArgs, "a provider was named with no model; name both"))
        } else {
            usual.ok_or_else(unset)
        };
    };
    let prefixed =
        model.split_once('/').and_then(|(name, model)| Some((named(&known, &name.parse().ok()?).ok()?, model)));
    let (provider, model) = match (provider, prefixed, &usual) {
        (Some(name), ..) => (named(&known, name)?, model),
        (None, Some(prefixed), _) => prefixed,
        (None, None, Some(usual)) => (named(&known, &usual.provider)?, model),
        (None, None, None) if known.len() == 1 => (first.clone(), model),
        (None, None, None) => bail!(Ambiguous, "several providers could serve {model}; write it as PROVIDER/{model}"),
    };
    choice(
        &provider,
        model,
        usual.filter(|usual| usual.provider == provider.name).and_then(|usual| usual.max_output_tokens),
    )
}

pub fn list(cx: &Context, _: [&str; 0], options: Listing) -> Result<Vec<Provider>> {
    let all = cx.db.read(|db| {
        if options.workspace.is_some() {
            providers::visible(db, options.workspace.as_ref())
        } else {
            providers::all(db)
        }
    })?;
    let own = |provider: &Provider| {
        provider.workspace.as_ref().filter(|_| options.workspace.is_none()).map(|name| format!("@{name}"))
    };
    options.paging().apply(all, |provider| format!("{}{}", provider.name, own(provider).unwrap_or_default()))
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
    options.paging().apply(cx.db.read(providers::models)?.into_iter().filter(applies), key)
}

pub fn roles(cx: &Context, _: [&str; 0], options: Listing) -> Result<Vec<Role>> {
    let workspace = Workspace::existing(&cx.paths, &options.workspace.clone().unwrap_or_else(WorkspaceName::home))?;
    options
        .paging()
        .apply(Settings::read(&Repo::open(&workspace)?, &Default::default())?.roles(), |role| role.role.to_string())
}
