//! `org.yog.Yog1.Workspaces`

use crate::model::engine::EngineRecord;
use crate::model::files::File;
use crate::model::health::Done;
use crate::model::options::{self, Listing, Paging, Plain, Scope};
use crate::model::provider::{AddedProvider, ModelSetting, Provider, Role};
use crate::model::workspace::{Proposal, WorkspaceRecord};
use crate::server::queries;
use crate::verbs::workspaces::{configs, create, delete, engines, models, providers};

super::interface! {
    "org.yog.Yog1.Workspaces";
    actions {
        create(name; Plain) -> WorkspaceRecord = WorkspaceCreate, create::create;
        delete(name; options::DeleteWorkspace) -> Done = WorkspaceDelete, delete::delete;
        add_provider(name; options::AddProvider) -> AddedProvider = ProviderAdd, providers::add;
        remove_provider(name; Scope) -> Done = ProviderRemove, providers::remove;
        set_model(provider, model; options::SetModel) -> ModelSetting = ModelSet, models::set_model;
        write_config(path, text; options::WriteConfig) -> Done = ConfigWrite, configs::write;
        settle_proposal(proposal, decision; Scope) -> Done = ProposalSettle, configs::settle;
    }
    queries {}
    lists {
        list(; Paging) -> WorkspaceRecord = queries::workspaces;
        providers(; Listing) -> Provider = providers::list;
        models(; Listing) -> ModelSetting = models::models;
        engines(; options::Engines) -> EngineRecord = engines::list;
        roles(; Listing) -> Role = models::roles;
        read_config(; options::ReadConfig) -> File = configs::read;
        proposals(; Listing) -> Proposal = configs::proposals;
    }
}
