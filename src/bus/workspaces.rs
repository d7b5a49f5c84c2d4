//! `org.yog.Yog1.Workspaces`

use crate::model::health::Done;
use crate::model::options::{self, Scope};
use crate::model::provider::{AddedProvider, ModelSetting, Provider, Role};
use crate::verbs::providers;

super::interface! {
    "org.yog.Yog1.Workspaces";
    actions {
        add_provider(name; options::AddProvider) -> AddedProvider = ProviderAdd, providers::add;
        remove_provider(name; Scope) -> Done = ProviderRemove, providers::remove;
        set_model(provider, model; options::SetModel) -> ModelSetting = ModelSet, providers::set_model;
    }
    queries {}
    lists {
        providers(; Scope) -> Provider = providers::list;
        models(; Scope) -> ModelSetting = providers::models;
        roles(; Scope) -> Role = providers::roles;
    }
}
