//! From text to batches of tokens, and back.

use anyhow::{Result, ensure};
use opforge::Tensor;
use opforge::ops::{self, CrossEntropyOptions};

/// Turns text into tokens.
pub enum Tokenizer {
    /// A token for each byte.
    Bytes,
    /// A pretrained model's own.
    #[cfg(feature = "hub")]
    Pretrained(Box<tokenizers::Tokenizer>),
}

impl Tokenizer {
    /// The tokens of a text.
    pub fn encode(&self, text: &str) -> Result<Vec<i64>> {
        Ok(match self {
            Self::Bytes => text.bytes().map(i64::from).collect(),
            #[cfg(feature = "hub")]
            Self::Pretrained(tokenizer) => {
                let encoding = tokenizer.encode(text, false).map_err(anyhow::Error::from_boxed)?;
                encoding.get_ids().iter().map(|&token| token.into()).collect()
            }
        })
    }

    /// The text of some tokens.
    pub fn decode(&self, tokens: &[i64]) -> Result<String> {
        Ok(match self {
            Self::Bytes => String::from_utf8_lossy(&tokens.iter().map(|&token| token as u8).collect::<Vec<_>>()).into(),
            #[cfg(feature = "hub")]
            Self::Pretrained(tokenizer) => {
                let tokens: Vec<_> = tokens.iter().map(|&token| token as u32).collect();
                tokenizer.decode(&tokens, false).map_err(anyhow::Error::from_boxed)?
            }
        })
    }
}

/// Tokens in consecutive windows of `seq + 1`. An incomplete batch is dropped, and then the text repeats.
pub struct Text {
    tokens: Vec<i64>,
    shape: [usize; 2],
}

/// What a model sees and what it should predict, both `[batch, seq]`.
pub struct Batch {
    /// Each window without its last token.
    pub inputs: Tensor,
    /// Each window without its first token.
    pub targets: Tensor,
}

impl Text {
    /// Fails if the tokens do not fill one batch.
    pub fn new(tokens: Vec<i64>, batch: usize, seq: usize) -> Result<Self> {
        ensure!(batch > 0 && seq > 0, "a batch must hold at least one token");
        let (len, needed) = (tokens.len(), batch.saturating_mul(seq.saturating_add(1)));
        ensure!(len >= needed, "the text has {len} tokens, but one batch of {batch} x {seq} needs {needed}");
        Ok(Self { tokens, shape: [batch, seq + 1] })
    }

    /// Its first few tokens.
    pub fn opening(&self) -> &[i64] {
        &self.tokens[..self.tokens.len().min(8)]
    }

    /// The batch for a step that counts from 0.
    pub fn batch(&self, step: u64) -> opforge::Result<Batch> {
        let len = self.shape[0] * self.shape[1];
        let start = step as usize % (self.tokens.len() / len) * len;
        let windows = Tensor::from_slice(&self.tokens[start..][..len], self.shape)?;
        Ok(Batch { inputs: windows.slice((.., ..-1))?, targets: windows.slice((.., 1..))? })
    }
}

impl Batch {
    /// Cuts it into `count` microbatches, whose sizes differ by at most one sequence.
    pub fn split(&self, count: usize) -> opforge::Result<Vec<Self>> {
        let rows = self.inputs.size(0)?;
        let part = |index| {
            let rows = common::share(rows, index, count);
            Ok(Self { inputs: self.inputs.slice(rows.clone())?, targets: self.targets.slice(rows)? })
        };
        (0..count).map(part).collect()
    }

    /// The mean cross entropy of `[batch, seq, vocab]` logits, in at least f32.
    pub fn loss(&self, logits: Tensor) -> opforge::Result<Tensor> {
        let (targets, wide) = (self.targets.flatten()?, CrossEntropyOptions::new().dtype(logits.dtype().compute()));
        ops::cross_entropy_with(ops::reshape(logits, [targets.numel() as i64, -1])?, targets, wide)
    }
}
