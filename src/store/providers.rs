//! Providers, and the models that SetModel chose.

use rusqlite::Connection;

use super::sql::{Json, Sql, json};
use crate::model::error::Result;
use crate::model::name::{ProviderName, RoleName, WorkspaceName};
use crate::model::provider::{ModelSetting, Provider};

/// Returns the value of the `workspace` column. The empty string stands for all workspaces.
fn scope(workspace: Option<&WorkspaceName>) -> &str {
    workspace.map_or("", WorkspaceName::as_str)
}

pub fn all(db: &Connection) -> Result<Vec<Provider>> {
    db.all("SELECT provider FROM providers ORDER BY workspace, name", [], |row| json(row, "provider"))
}

/// Lists the providers that a workspace may use. Its own hide shared ones of the same name.
pub fn visible(db: &Connection, workspace: Option<&WorkspaceName>) -> Result<Vec<Provider>> {
    // With `max`, SQLite takes the other columns from the row that has the maximum.
    let sql = "SELECT provider, max(workspace) FROM providers WHERE workspace IN ('', ?) GROUP BY name ORDER BY name";
    db.all(sql, [scope(workspace)], |row| json(row, "provider"))
}

pub fn put(db: &Connection, provider: &Provider) -> Result<()> {
    let params = (scope(provider.workspace.as_ref()), &provider.name, Json(provider));
    db.run("INSERT OR REPLACE INTO providers VALUES (?, ?, ?)", params).map(drop)
}

pub fn remove(db: &Connection, workspace: Option<&WorkspaceName>, name: &ProviderName) -> Result<bool> {
    Ok(db.run("DELETE FROM providers WHERE workspace = ? AND name = ?", (scope(workspace), name))? > 0)
}

pub fn models(db: &Connection) -> Result<Vec<ModelSetting>> {
    db.all("SELECT setting FROM models ORDER BY workspace, role", [], |row| json(row, "setting"))
}

/// Stores a model setting. One for every role replaces those for single roles in its scope.
pub fn set_model(db: &Connection, setting: &ModelSetting) -> Result<()> {
    let workspace = scope(setting.workspace.as_ref());
    if setting.role.is_none() {
        db.run("DELETE FROM models WHERE workspace = ?", [workspace])?;
    }
    let role = setting.role.as_ref().map_or("", RoleName::as_str);
    db.run("INSERT OR REPLACE INTO models VALUES (?, ?, ?)", (workspace, role, Json(setting))).map(drop)
}

pub fn remove_model(db: &Connection, setting: &ModelSetting) -> Result<()> {
    let role = setting.role.as_ref().map_or("", RoleName::as_str);
    db.run("DELETE FROM models WHERE workspace = ? AND role = ?", (scope(setting.workspace.as_ref()), role)).map(drop)
}

/// Removes a workspace's own providers and models, and returns the providers.
pub fn remove_workspace(db: &Connection, workspace: &WorkspaceName) -> Result<Vec<Provider>> {
    db.run("DELETE FROM models WHERE workspace = ?", [workspace])?;
    db.all("DELETE FROM providers WHERE workspace = ? RETURNING provider", [workspace], |row| json(row, "provider"))
}
