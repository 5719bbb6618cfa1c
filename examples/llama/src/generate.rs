//! `llama generate`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use common::{Published, read_json};
use opforge::nn::Module;
use opforge::{Tensor, no_grad};
use serde_json::{Value, json};

use crate::config::{optional, required};
use crate::model::{Blueprint, Memory};
use crate::options::Generate;
use crate::text::Text;

const USUAL_TOKENS: usize = 256;

pub fn run(options: &Generate) -> Result<()> {
    options.sampling.check()?;
    let blueprint = Blueprint::open(&options.source)?;
    let model = Published(options.source.model.clone());
    let text = Text::open(&model, &blueprint.config)?;
    let turn_ends = if options.chat { turn_ends(&model)? } else { Vec::new() };
    let prompt = match options.chat {
        true => text.encode(&text.chat()?.render(&[json!({"role": "user", "content": options.prompt})], true)?)?,
        false => text.encode(&options.prompt)?,
    };
    let (given, context) = (prompt.len(), blueprint.config.context);
    let count = options.tokens.unwrap_or(context.saturating_sub(given).clamp(1, USUAL_TOKENS));
    ensure!(given > 0, "the prompt has no tokens to go on from");
    ensure!(
        given.saturating_add(count) <= context,
        "the prompt's {given} tokens and {count} more exceed the model's context of {context}"
    );

    opforge::random::seed(options.source.seed);
    let (mut stream, mut out) = (text.tokenizer.decode_stream(true), std::io::stdout());
    let mut decode = |token| stream.step(token).map_err(anyhow::Error::from_boxed);
    // Whether a token starts with a space can depend on those before it.
    prompt.get_ids().iter().try_for_each(|&token| decode(token).map(drop))?;
    let (mut tokens, mut times, mut printed) = (Vec::new(), Vec::new(), 0);
    let emit = |token| {
        tokens.push(token);
        times.push(Instant::now());
        if let Some(piece) = decode(token)?.filter(|_| !options.source.json) {
            write!(out, "{piece}")?;
            out.flush()?;
            printed = tokens.len();
        }
        Ok(token != text.end && !turn_ends.contains(&token))
    };
    options.hardware.scope(0, || no_grad(|| continue_from(prompt.get_ids(), count, &blueprint, options, emit)))??;
    if !options.source.json {
        // The stream holds back what may be part of a character.
        let rest = text.tokenizer.decode(&tokens[printed..], true).map_err(anyhow::Error::from_boxed)?;
        return Ok(writeln!(out, "{rest}")?);
    }
    let pace = (times.len() > 1).then(|| (times[times.len() - 1] - times[0]).as_secs_f64() / (times.len() - 1) as f64);
    Ok(writeln!(out, "{}", json!({"tokens": tokens, "seconds_per_token": pace}))?)
}

/// A chat model may end its turn with other tokens than its tokenizer's end token.
fn turn_ends(model: &Published) -> Result<Vec<u32>> {
    let settings: Option<Value> = model.find("generation_config.json")?.as_deref().map(read_json).transpose()?;
    let settings = settings.unwrap_or_default();
    match optional(&settings, "eos_token_id") {
        Ok(one) => Ok(Vec::from_iter::<Option<u32>>(one)),
        Err(_) => required(&settings, "eos_token_id"),
    }
}

/// Hands each new token to `emit`, for as long as that asks for more.
fn continue_from(
    prompt: &[u32],
    count: usize,
    blueprint: &Blueprint,
    options: &Generate,
    mut emit: impl FnMut(u32) -> Result<bool>,
) -> Result<()> {
    let (model, mut memory) = (blueprint.build(&[0], 1)?, Memory::new());
    model.set_training(false);
    let (mut unseen, mut seen): (Vec<i64>, i64) = (prompt.iter().map(|&token| token.into()).collect(), 0);
    for _ in 0..count {
        let positions: Vec<i64> = (seen..).take(unseen.len()).collect();
        let places = blueprint.places(&positions, &vec![0; unseen.len()])?;
        let x = model.forward(0, Tensor::vector(&unseen)?, &places, Some(&mut memory))?;
        let token = options.sampling.draw(&model.head()?.logits(x.select(0, -1)?)?)?;
        if !emit(token as u32)? {
            break;
        }
        (seen, unseen) = (seen + unseen.len() as i64, vec![token]);
    }
    Ok(())
}
