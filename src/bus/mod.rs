//! The D-Bus face: one file for each interface, which declares both its methods and their client proxies.

mod agents;
mod client;
mod dispatch;
mod fields;
mod incoming;
mod jobs;
mod manager;
mod objects;
mod paging;
mod policy;
mod refusal;
mod remote;
mod service;
pub mod signals;
mod tasks;
mod wire;
mod workspaces;

pub use client::Client;
pub use paging::all_pages;
pub use refusal::refuse_calls;
pub use remote::Host;
pub use service::Service;

pub const NAME: &str = "org.yog.Yog1";
const PATH: &str = "/org/yog/Yog1";

/// Declares `Object`, which serves an interface, and `Proxy`, which calls it.
///
/// A method takes its named strings and then its options. An action names the verb of its row.
macro_rules! interface {
    (
        $name:tt;
        actions { $($action:ident($($arg:ident),*; $options:ty) -> $result:ty = $verb:ident, $perform:path;)* }
        queries { $($get:ident($($get_arg:ident),*; $get_options:ty) -> $record:ty = $read:path;)* }
        lists { $($list:ident($($list_arg:ident),*; $list_options:ty) -> $item:ty = $collect:path;)* }
        $($rest:tt)*
    ) => {
        pub struct Object(pub std::sync::Arc<$crate::server::Server>);

        #[zbus::interface(name = $name, introspection_docs = false)]
        impl Object {
            $(#[zbus(out_args("result"))]
            async fn $action(
                &self,
                #[zbus(header)] header: zbus::message::Header<'_>,
                #[zbus(connection)] bus: &zbus::Connection,
                $($arg: String,)*
                options: super::incoming::Options,
            ) -> Result<super::wire::Record, $crate::model::error::Error> {
                let verb = $crate::model::op::Verb::$verb;
                super::dispatch::action(&self.0, bus, &header, verb, [$($arg),*], options, $perform).await
            })*

            $(#[zbus(out_args("result"))]
            async fn $get(
                &self,
                #[zbus(header)] header: zbus::message::Header<'_>,
                $($get_arg: String,)*
                options: super::incoming::Options,
            ) -> Result<super::wire::Record, $crate::model::error::Error> {
                let record = super::dispatch::query(&self.0, &header, [$($get_arg),*], options, $read).await?;
                Ok(super::wire::Record::of(&record))
            })*

            $(#[zbus(out_args("results"))]
            async fn $list(
                &self,
                #[zbus(header)] header: zbus::message::Header<'_>,
                $($list_arg: String,)*
                options: super::incoming::Options,
            ) -> Result<super::wire::Records, $crate::model::error::Error> {
                let records = super::dispatch::query(&self.0, &header, [$($list_arg),*], options, $collect).await?;
                Ok(super::wire::Records::of(records))
            })*

            $($rest)*
        }

        pub struct Proxy<'a>(pub(super) &'a super::Client);

        impl Proxy<'_> {
            $(pub fn $action(&self, $($arg: &str,)* options: $options) -> $crate::model::error::Result<$result> {
                let body = ($(super::wire::clean($arg),)* self.0.with_request_id(&options),);
                self.0.call($name, stringify!($action), &body)
            })*

            $(pub fn $get(&self, $($get_arg: &str,)* options: $get_options) -> $crate::model::error::Result<$record> {
                let body = ($(super::wire::clean($get_arg),)* super::wire::Record::of(&options),);
                self.0.call($name, stringify!($get), &body)
            })*

            $(pub fn $list(&self, $($list_arg: &str,)* options: $list_options) -> $crate::model::error::Result<Vec<$item>> {
                let body = ($(super::wire::clean($list_arg),)* super::wire::Record::of(&options),);
                self.0.call($name, stringify!($list), &body)
            })*
        }
    };
}
use interface;
