//! `org.yog.Yog1.Policy`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::agent::Agent;
use crate::model::health::Done;
use crate::model::mcp::ServerRecord;
use crate::model::options::{self, Paging, Plain};
use crate::model::policy::RuleRecord;
use crate::model::record::Map;
use crate::model::spend::{Armed, PricedModel, Spent};
use crate::verbs::policy::{self, answers, mcp, monitor, rules, sandbox, spend};

super::interface! {
    "org.yog.Yog1.Policy";
    actions {
        answer(agent, verdict; options::Answer) -> Agent = Answer, answers::answer;
        forget(answer; Plain) -> Done = Forget, answers::forget;
        allow(path; options::Allow) -> Done = Allow, sandbox::allow;
        allow_mcp(; options::AllowMcp) -> Done = McpAllow, mcp::allow;
        set_mcp_key(name; options::SetMcpKey) -> Done = McpKey, mcp::set_key;
        revoke(agent; Plain) -> Agent = Revoke, answers::revoke;
        restore(agent; Plain) -> Agent = Restore, answers::restore;
        arm(provider, model; Plain) -> Armed = Arm, monitor::arm;
        disarm(; Plain) -> Done = Disarm, monitor::disarm;
        set_price(provider, model; options::SetPrice) -> PricedModel = PriceSet, spend::set_price;
        set_ceiling(; options::SetCeiling) -> Done = CeilingSet, spend::set_ceiling;
        set_budget(agent; options::SetBudget) -> Agent = BudgetSet, spend::set_budget;
    }
    queries {}
    lists {
        rules(; options::Rules) -> RuleRecord = rules::explain;
        mcp_servers(; options::McpServers) -> ServerRecord = mcp::servers;
        verdicts(; options::Verdicts) -> Map = policy::verdicts;
        spend(; options::Spend) -> Spent = spend::spend;
        prices(; Paging) -> PricedModel = spend::prices;
    }

    #[zbus(signal)]
    pub(super) async fn verdict(emitter: &SignalEmitter<'_>, row: Record) -> zbus::Result<()>;
}
