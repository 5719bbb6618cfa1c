//! From text to tokens: a model's tokenizer, its end token and its chat template.

use anyhow::{Context, Result, bail};
use common::{Published, read_json, read_text};
use serde_json::{Map, Value};
use tokenizers::{Encoding, Tokenizer};

use crate::chat::Chat;
use crate::config::Config;
use crate::splitting::follow_class;

/// The files that a tokenizer may have.
pub const FILES: [&str; 4] =
    ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"];

pub struct Text {
    pub tokenizer: Tokenizer,
    pub end: u32,
    /// A fault in the template matters only to those who use it.
    chat: Result<Chat>,
    vocabulary: usize,
}

impl Text {
    pub fn open(model: &Published, config: &Config) -> Result<Self> {
        let (mut tokenizer, mut settings) = (model.tokenizer()?, Map::new());
        for file in ["special_tokens_map.json", "tokenizer_config.json"] {
            let own: Option<Map<String, Value>> = model.find(file)?.as_deref().map(read_json).transpose()?;
            settings.extend(own.into_iter().flatten().filter(|(_, value)| !value.is_null()));
        }
        follow_class(&mut tokenizer, &settings, &config.settings["model_type"])?;
        let special = settings.iter().filter(|(key, _)| key.ends_with("_token"));
        let special: Map<_, _> =
            special.map(|(key, token)| (key.clone(), token.get("content").unwrap_or(token).clone())).collect();
        let end = match special.get("eos_token").and_then(Value::as_str) {
            Some(token) => tokenizer.token_to_id(token),
            None => serde_json::from_value(config.settings["eos_token_id"].clone()).ok(),
        };
        let end = end.filter(|&end| (end as usize) < config.vocabulary);
        let end = end.with_context(|| format!("the tokenizer of {} has no end token that the model knows", model.0))?;
        let template = match model.find("chat_template.jinja")? {
            Some(path) => Some(read_text(&path)?),
            None => settings.get("chat_template").and_then(default_template).map(str::to_owned),
        };
        let chat =
            template.context("the model has no chat template").and_then(|template| Chat::new(&template, special));
        Ok(Self { tokenizer, end, chat, vocabulary: config.vocabulary })
    }

    /// No special token is added.
    pub fn encode(&self, text: &str) -> Result<Encoding> {
        let encoding = self.tokenizer.encode(text, false).map_err(anyhow::Error::from_boxed)?;
        match encoding.get_ids().iter().position(|&token| token as usize >= self.vocabulary) {
            Some(at) => bail!("the token {:?} is outside the model's vocabulary", encoding.get_tokens()[at]),
            None => Ok(encoding),
        }
    }

    pub fn chat(&self) -> Result<&Chat> {
        self.chat.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))
    }
}

/// There is one template, or a list of named ones.
fn default_template(setting: &Value) -> Option<&str> {
    let named = || setting.as_array()?.iter().find(|entry| entry["name"] == "default")?["template"].as_str();
    setting.as_str().or_else(named)
}
