//! Prices, limits and what has been spent.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::name::ProviderName;
use super::time::Usec;
use super::usage::Usage;
use super::word::impl_word;

/// Dollars, from zero up.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Usd(pub f64);

const NOT_DOLLARS: &str = "expected a number of dollars, from 0 up";

impl TryFrom<f64> for Usd {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        // The range holds -0 too, which would be shown as `$-0.00`.
        if (0.0..=1e9).contains(&dollars) { Ok(Self(dollars.abs())) } else { Err(NOT_DOLLARS) }
    }
}

impl std::str::FromStr for Usd {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars: f64 = text.trim().trim_start_matches('$').parse().map_err(|_| NOT_DOLLARS)?;
        dollars.try_into()
    }
}

impl std::fmt::Display for Usd {
    /// Writes the amount to the cent, or finer where cents would hide it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fine = format!("{:.4}", self.0);
        let fine = fine.strip_suffix("00").or(fine.strip_suffix('0')).unwrap_or(&fine);
        if self.0 < 1.0 { write!(f, "${fine}") } else { write!(f, "${:.2}", self.0) }
    }
}

/// Dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
    pub cache_read: Usd,
    pub cache_write: Usd,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Price {
    #[serde(flatten)]
    pub rates: Rates,
    pub long_prompt: Option<LongPrompt>,
}

/// The rates of a whole call whose prompt is longer than `above_tokens`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LongPrompt {
    pub above_tokens: u64,
    #[serde(flatten)]
    pub rates: Rates,
}

/// How long Claude's cache keeps a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
pub enum CacheLife {
    #[strum(serialize = "5m")]
    Minutes,
    #[strum(serialize = "1h")]
    Hour,
}
impl_word!(CacheLife);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PricedModel {
    pub provider: ProviderName,
    pub model: String,
    #[serde(flatten)]
    pub price: Price,
    /// Where the price is from. It is absent for a price that the operator set.
    pub source: Option<String>,
}

impl Price {
    pub fn cost(&self, usage: Usage, cache: CacheLife) -> f64 {
        let long = self.long_prompt.filter(|long| usage.input_tokens > long.above_tokens);
        let rates = long.map_or(self.rates, |long| long.rates);
        let cache_write = match cache {
            CacheLife::Minutes => rates.cache_write,
            // Anthropic's rate for the longer life is twice that of input, on every model.
            CacheLife::Hour => Usd(rates.input.0 * 2.0),
        };
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens + usage.cache_write_tokens);
        let parts = [
            (fresh, rates.input),
            (usage.output_tokens, rates.output),
            (usage.cache_read_tokens, rates.cache_read),
            (usage.cache_write_tokens, cache_write),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6
    }
}

/// A spending limit for a root agent and its descendants, over their whole life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: Option<Usd>,
    pub tokens: Option<u64>,
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.usd, self.tokens) {
            (Some(usd), Some(tokens)) => write!(f, "a budget of {usd} and {tokens} tokens"),
            (Some(usd), None) => write!(f, "a budget of {usd}"),
            (None, Some(tokens)) => write!(f, "a budget of {tokens} tokens"),
            (None, None) => f.write_str("no budget"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Total {
    pub usd: f64,
    pub tokens: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Grouping {
    Day,
    Workspace,
    Agent,
    Model,
    Task,
}
impl_word!(Grouping);

/// One row of Spend.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spent {
    /// The day, workspace, root agent, `provider/model` or task. It is empty for calls that have none.
    pub group: String,
    pub calls: u64,
    #[serde(flatten)]
    pub usage: Usage,
    /// The cost of the calls that have a price. It is absent if none has.
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u64,
}

/// The model that the monitor asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Armed {
    pub provider: ProviderName,
    pub model: String,
    /// When the monitor was armed. Earlier work is not checked.
    pub since_usec: Usec,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minus_zero_is_read_as_zero() {
        assert_eq!("-0".parse::<Usd>().unwrap().to_string(), "$0.00");
        assert_eq!(serde_json::from_str::<Usd>("-0.0").unwrap().to_string(), "$0.00");
        assert!("-0.01".parse::<Usd>().is_err());
    }
}
