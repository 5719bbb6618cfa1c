//! Conversations, through a model's own template.

use std::ops::Range;

use anyhow::{Result, ensure};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value};

pub struct Chat {
    environment: Environment<'static>,
    /// The special tokens, by the names under which a template reads them.
    tokens: Map<String, Value>,
}

impl Chat {
    /// With Jinja set up as transformers does.
    pub fn new(template: &str, tokens: Map<String, Value>) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<String, _> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // These tags mark the assistant's words, which are found here by other means.
        let mut template = template.replace("\r\n", "\n");
        for (tag, plain) in [("generation", "if true"), ("endgeneration", "endif")] {
            for (open, close) in [("{%", "%}"), ("{%-", "%}"), ("{%", "-%}"), ("{%-", "-%}")] {
                template = template.replace(&format!("{open} {tag} {close}"), &format!("{open} {plain} {close}"));
            }
        }
        environment.add_template_owned("chat", template)?;
        Ok(Self { environment, tokens })
    }

    /// With `is_open`, the text ends where the assistant's next words would begin.
    pub fn render(&self, messages: &[Value], is_open: bool) -> Result<String> {
        let mut context = self.tokens.clone();
        context.insert("messages".into(), messages.into());
        context.insert("add_generation_prompt".into(), is_open.into());
        context.extend(["tools", "documents"].map(|key| (key.to_owned(), Value::Null)));
        Ok(self.environment.get_template("chat")?.render(Serde(&context))?)
    }

    /// The text of a conversation, and the bytes of it that the assistant wrote.
    pub fn with_answers(&self, messages: &[Value]) -> Result<(String, Vec<Range<usize>>)> {
        let (text, mut answers) = (self.render(messages, false)?, Vec::new());
        for turn in (0..messages.len()).filter(|&turn| messages[turn]["role"] == "assistant") {
            let before = if turn == 0 { String::new() } else { self.render(&messages[..turn], true)? };
            let after = self.render(&messages[..=turn], false)?;
            let grows = text.starts_with(&after) && after.starts_with(&before);
            ensure!(
                grows,
                "the chat template rewrites earlier turns, so message {} cannot be found in its text",
                turn + 1
            );
            answers.push(before.len()..after.len());
        }
        Ok((text, answers))
    }
}
