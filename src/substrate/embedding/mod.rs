//! A sentence embedding model in ONNX form, run by rten.

pub mod fetch;

use std::path::Path;
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

use crate::model::error::{Doing, Result, error};

/// The two files of yog's copy of a model.
const WEIGHTS: &str = "model.onnx";
const TOKENIZER: &str = "tokenizer.json";
/// A text is cut at this length, since models of this kind were not trained on longer ones.
const MOST_TOKENS: usize = 256;

pub struct Encoder {
    model: Model,
    tokenizer: Tokenizer,
    /// A single thread. More would gain little on one short text, and would take cores from the agents.
    threads: Arc<ThreadPool>,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let tokenizer = std::fs::read_to_string(folder.join(TOKENIZER)).doing(format_args!("read {TOKENIZER}"))?;
        let tokenizer = tokenizers::from_str(tokenizer.trim_start_matches('\u{feff}'))
            .map_err(|cause| error!(Failed, "cannot use {TOKENIZER}: {cause}"))?;
        let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(folder.join(WEIGHTS));
        let model = model.doing("load the ONNX model")?;
        Ok(Self { model, tokenizer, threads: Arc::new(ThreadPool::with_num_threads(1)) })
    }

    /// Returns the direction of the text's meaning: the sum of its tokens' vectors.
    pub fn encode(&self, text: &str) -> Result<Vec<f32>> {
        let what = "run the embedding model";
        let truncation = Override::With(TruncationParams::new(MOST_TOKENS));
        let options = EncodeOptions::default().with_padding(Override::Off).with_truncation(truncation);
        let encodings = self.tokenizer.encode(text, &options).wait();
        let encodings = encodings.map_err(|cause| error!(Failed, "cannot {what}: {cause}"))?;
        let tokens = Vec::from_iter(encodings.iter().flat_map(|own| own.ids()).map(|id| id.cast_signed()));
        let shape = [1, tokens.len()];
        let inputs = [
            ("input_ids", NdTensor::from_data(shape, tokens)),
            ("attention_mask", NdTensor::full(shape, 1)),
            ("token_type_ids", NdTensor::full(shape, 0)),
        ];
        let taken = inputs.into_iter().filter_map(|(name, input)| Some((self.model.find_node(name)?, input.into())));
        let first_output = Vec::from_iter(self.model.output_ids().first().copied());
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let output: Option<Value> = self.model.run(taken.collect(), &first_output, Some(options)).doing(what)?.pop();
        let states: NdTensor<f32, 3> = output
            .and_then(|output| output.try_into().ok())
            .ok_or_else(|| error!(Failed, "the model gives no vector for each token, so it is no embedding model"))?;
        let mut sum = vec![0.0; states.size(2)];
        for token in states.to_vec().chunks(sum.len().max(1)) {
            for (total, value) in sum.iter_mut().zip(token) {
                *total += value;
            }
        }
        Ok(sum)
    }
}
