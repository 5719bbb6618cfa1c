//! Examples: read from JSON Lines, dealt into batches, and packed into rows.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use common::{read_text, share};
use opforge::Tensor;
use serde_json::Value;

use crate::model::{Blueprint, Places};
use crate::text::Text;

pub struct Example {
    tokens: Vec<u32>,
    /// For each token, whether predicting it counts.
    is_learnt: Vec<bool>,
}

impl Example {
    fn parse(line: &str, text: &Text, context: usize) -> Result<Self> {
        let line: Value = serde_json::from_str(line).map_err(|error| {
            let message = error.to_string();
            anyhow!(
                "it is not JSON: {} at column {}",
                message.split(" at line").next().unwrap_or_default(),
                error.column()
            )
        })?;
        let has = |key: &str| !line[key].is_null();
        let string = |key: &str| match &line[key] {
            Value::String(string) => Ok(string.as_str()),
            Value::Null => bail!("it lacks `{key}`"),
            _ => bail!("`{key}` is not a string"),
        };
        let example = match () {
            () if has("completion") => Self::completing(string("prompt")?, string("completion")?, text)?,
            () if has("messages") => Self::of_messages(&line, text)?,
            () if has("prompt") => bail!("it lacks `completion`"),
            () if has("text") => Self::completing("", string("text")?, text)?,
            () => bail!("it lacks `prompt` and `completion`, or `text`, or `messages`"),
        };
        let len = example.tokens.len();
        ensure!(len <= context, "it has {len} tokens, but the model's context is {context}");
        // Nothing comes before the first token, from which to predict it.
        ensure!(example.is_learnt.iter().skip(1).any(|&is_learnt| is_learnt), "it has no token to learn");
        Ok(example)
    }

    fn completing(prompt: &str, completion: &str, text: &Text) -> Result<Self> {
        let (prompt, completion) = (text.encode(prompt)?, text.encode(completion)?);
        let tokens = [prompt.get_ids(), completion.get_ids(), &[text.end]].concat();
        Ok(Self { is_learnt: (0..tokens.len()).map(|at| at >= prompt.len()).collect(), tokens })
    }

    fn of_messages(line: &Value, text: &Text) -> Result<Self> {
        let messages = line["messages"].as_array().context("`messages` is not a list")?;
        for (number, message) in (1..).zip(messages) {
            for key in ["role", "content"] {
                ensure!(message[key].is_string(), "message {number} lacks a string `{key}`");
            }
        }
        let is_given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
        let has_tools = is_given(&line["tools"]) || messages.iter().any(|message| is_given(&message["tool_calls"]));
        ensure!(!has_tools, "`tools` and `tool_calls` are not supported");
        let (whole, answers) = text.chat()?.with_answers(messages)?;
        ensure!(!answers.is_empty(), "no message is the assistant's, so it has no token to learn");
        let encoding = text.encode(&whole)?;
        let is_answer =
            |&(start, end): &(usize, usize)| answers.iter().any(|it| end.max(start + 1) > it.start && start < it.end);
        Ok(Self {
            tokens: encoding.get_ids().to_vec(),
            is_learnt: encoding.get_offsets().iter().map(is_answer).collect(),
        })
    }
}

pub struct Data(Vec<Example>);

impl Data {
    pub fn read(path: &Path, text: &Text, context: usize) -> Result<Self> {
        let contents = read_text(path)?;
        let lines = (1..).zip(contents.lines()).filter(|(_, line)| !line.trim().is_empty());
        let parse = |(number, line)| {
            Example::parse(line, text, context).with_context(|| format!("{}, line {number}", path.display()))
        };
        let examples: Vec<_> = lines.map(parse).collect::<Result<_>>()?;
        ensure!(!examples.is_empty(), "{} has no examples", path.display());
        Ok(Self(examples))
    }

    pub fn examples(&self) -> &[Example] {
        &self.0
    }

    /// Tells whether a run resumes on the same data.
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for (token, &is_learnt) in self.0.iter().flat_map(|example| example.tokens.iter().zip(&example.is_learnt)) {
            hasher.update(&(token << 1 | u32::from(is_learnt)).to_le_bytes());
        }
        hasher.finalize()
    }

    /// The examples in the order of one pass, which depends on nothing but the seed and its number.
    pub fn pass(&self, number: u64, shuffle: Option<u64>) -> Vec<&Example> {
        let mut order: Vec<_> = self.0.iter().collect();
        if let Some(seed) = shuffle {
            fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ number).shuffle(&mut order);
        }
        order
    }
}

/// Some examples one after the other, with no padding.
pub struct Row {
    pub tokens: Tensor,
    pub places: Places,
    /// Where among the tokens a prediction counts.
    pub counted: Tensor,
    /// What should be predicted there.
    pub targets: Tensor,
}

impl Row {
    /// Packs a batch into at most `count` rows.
    pub fn pack(batch: &[&Example], count: usize, blueprint: &Blueprint) -> opforge::Result<Vec<Self>> {
        let count = count.min(batch.len());
        (0..count).map(|row| Self::new(&batch[share(batch.len(), row, count)], blueprint)).collect()
    }

    fn new(examples: &[&Example], blueprint: &Blueprint) -> opforge::Result<Self> {
        let [mut tokens, mut positions, mut starts, mut counted, mut targets] = [const { Vec::new() }; 5];
        for example in examples {
            let start = tokens.len() as i64;
            for ((position, pair), &is_learnt) in (0..).zip(example.tokens.windows(2)).zip(&example.is_learnt[1..]) {
                tokens.push(i64::from(pair[0]));
                positions.push(position);
                starts.push(start);
                if is_learnt {
                    counted.push(start + position);
                    targets.push(i64::from(pair[1]));
                }
            }
        }
        let [tokens, counted, targets] = [tokens, counted, targets].map(|numbers| Tensor::vector(&numbers));
        Ok(Self {
            tokens: tokens?,
            places: blueprint.places(&positions, &starts)?,
            counted: counted?,
            targets: targets?,
        })
    }
}
