//! What a prompt has used so far, where its model calls do not pass through the driver.
//!
//! A program reports its tokens only once a prompt has ended well. Until then, each call is taken to have sent the
//! context that the program reported after it, with the context of the call before from the cache.

use crate::model::usage::Usage;

#[derive(Default)]
pub struct Estimate {
    /// Its row in the ledger, once it has one.
    pub row: Option<i64>,
    earlier: Usage,
    last_context: u64,
    /// The context of the call that is not yet in `earlier`.
    context: u64,
}

impl Estimate {
    pub fn note_context(&mut self, tokens: u64) {
        self.context = tokens;
    }

    /// The model has called a tool, so the next report is of another call.
    pub fn end_call(&mut self) {
        if self.context > 0 {
            self.earlier = self.usage();
            self.last_context = std::mem::take(&mut self.context);
        }
    }

    pub fn usage(&self) -> Usage {
        let mut usage = self.earlier;
        usage += Usage {
            input_tokens: self.context,
            cache_read_tokens: self.context.min(self.last_context),
            ..Usage::default()
        };
        Usage { estimated: true, ..usage }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_counts_once_however_many_reports_and_tools_it_has() {
        let mut estimate = Estimate::default();
        for context in [100, 150, 40] {
            estimate.note_context(context - 10);
            estimate.note_context(context);
            estimate.end_call();
            estimate.end_call();
        }
        assert_eq!((estimate.usage().input_tokens, estimate.usage().cache_read_tokens), (290, 140));
    }
}
