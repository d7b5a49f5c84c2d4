//! Providers and their keys: adding, removing and listing them.

use super::models::{choice, store_model};
use super::prepare::scope;
use crate::context::{Context, Lock};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::health::Done;
use crate::model::limits::{KEY_BYTES, require_text};
use crate::model::name::ProviderName;
use crate::model::op::Op;
use crate::model::options::{AddProvider, Listing, Scope};
use crate::model::provider::{AddedProvider, ModelSetting, Protocol, Provider};
use crate::model::servers::Preset;
use crate::provider::keys;
use crate::store::{learned, providers};
use crate::verbs::once;

/// Adds a provider, or changes what is given of one that exists.
pub fn add(cx: &Context, op: &mut Op, [name]: [&str; 1], options: AddProvider) -> Result<AddedProvider> {
    let name: ProviderName = name.parse()?;
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.lock(Lock::Providers);
    let old = cx.db.read(providers::all)?.into_iter().find(|old| old.name == name && old.workspace == workspace);
    let preset = Preset::named(name.as_str());
    let Some(url) =
        options.url.as_deref().or(old.as_ref().map(|old| old.url.as_str())).or(preset.map(|preset| preset.url))
    else {
        bail!(
            InvalidArgs,
            "yog does not know where {name} is; give its URL, as in `yog provider add {name} --url http://localhost:8080/v1`"
        );
    };
    let protocol = options.protocol.or(old.as_ref().map(|old| old.protocol));
    let protocol = protocol.unwrap_or_else(|| Preset::protocol_for(name.as_str(), url));
    let url = base_url(url, protocol)?;
    let key = options.key.map(keys::checked).transpose()?;

    // A new key is sent in the protocol's own way, unless it is said to be a token.
    let auth = options.auth.or(old.as_ref().and_then(|old| old.auth).filter(|_| key.is_none()));
    let mut key_file = old.and_then(|old| old.key_file);
    if key.is_none()
        && key_file.is_none()
        && preset.is_some_and(|preset| !preset.key_variables.is_empty() && preset.url == url)
    {
        bail!(InvalidArgs, "{name} needs a key; pipe it into `yog provider add {name} --key-stdin`");
    }
    if let Some(key) = key {
        keys::write(key_file.insert(cx.paths.key_file(workspace.as_ref(), &name)), &key)?;
    }
    let provider = Provider { name, workspace, url, protocol, key_file, auth };
    cx.db.write(|db| {
        learned::forget(db, &provider.url)?;
        providers::put(db, &provider)
    })?;

    let has_no_model = cx.db.read(providers::models)?.is_empty();
    if has_no_model && let Some(model) = preset.and_then(|preset| preset.model) {
        let choice = choice(&provider, model, None, None)?;
        store_model(cx, &ModelSetting { workspace: provider.workspace.clone(), role: None, choice, window: None })?;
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
        Protocol::OpenaiResponses => base.trim_end_matches("/responses").to_owned(),
        Protocol::GoogleGenerativeAi => base.trim_end_matches("/v1beta").to_owned(),
        Protocol::OllamaChat => base.trim_end_matches("/api/chat").trim_end_matches("/v1").to_owned(),
    })
}

/// Removes a provider, its key, and the model settings that need it.
pub fn remove(cx: &Context, op: &mut Op, [name]: [&str; 1], options: Scope) -> Result<Done> {
    let name: ProviderName = name.parse()?;
    let workspace = scope(cx, op, options.workspace)?;
    let _providers = cx.lock(Lock::Providers);
    once::commit(cx, op, "remove", |db, _| {
        if !providers::remove(db, workspace.as_ref(), &name)? {
            bail!(NotFound, "there is no provider {name}; `yog provider list` shows them");
        }
        for setting in providers::models(db)? {
            let left = providers::visible(db, setting.workspace.as_ref())?;
            if left.iter().all(|provider| provider.name != setting.choice.provider) {
                providers::remove_model(db, &setting)?;
            }
        }
        // The key goes before the commit. A repeat after that must not remove the key of a provider added since.
        let key_file = cx.paths.key_file(workspace.as_ref(), &name);
        if key_file.exists() {
            std::fs::remove_file(&key_file).doing(format_args!("remove {}", key_file.display()))?;
        }
        Ok(())
    })?;
    op.summary = format!("Removed the provider {name}");
    Ok(op.done())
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
