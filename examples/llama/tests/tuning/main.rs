//! Runs the program as a user would, on a tiny model.

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[path = "../../../../tests/cuda/stand_in/mod.rs"]
#[allow(dead_code, reason = "it serves other tests too")]
mod stand_in;
mod tiny;

use serde_json::json;
use tiny::{Lab, assert_close};

/// The figures are those of transformers 5.27 in f64, on the same weights.
#[test]
fn training_and_generation_match_transformers() {
    let lab = Lab::new();
    assert_close(&lab.train("--full --steps 2 --lr 0.01"), &[3.012828, 3.627505, 2.175042, 3.694161], 2e-5);
    assert_eq!(
        lab.lines("generate --prompt count_two_:_three --tokens 8")[0]["tokens"],
        json!([6, 11, 14, 14, 14, 14, 14, 14])
    );
}

#[test]
fn an_adapter_learns_and_is_used_again() {
    let lab = Lab::new();
    let losses = lab.train("--lora 4 --batch 8 --steps 150 --lr 0.02 --warmup 5 --clip 1 --save tuned");
    assert!(losses[298] < losses[0] / 4.0, "{losses:?}");
    assert!(lab.train("--adapter tuned --batch 8 --steps 1")[0] < losses[0] / 4.0);
    for sampling in ["", "--temperature 1 --top-p 0.01"] {
        assert_eq!(
            lab.output(&format!("generate --adapter tuned --prompt count_three_: {sampling}")),
            " four five <end>\n"
        );
    }
}

#[test]
fn a_whole_model_is_saved_as_one_that_opens() {
    let lab = Lab::new();
    let whole = lab.train("--full --batch 8 --steps 3 --lr 0.01");
    lab.train("--full --batch 8 --steps 2 --lr 0.01 --stages 2 --save tuned");
    assert_close(&lab.train("--model tuned --full --batch 8 --steps 1"), &whole[4..], 1e-5);
}

#[test]
fn packing_stages_and_budgets_change_nothing() {
    let lab = Lab::new();
    for method in ["--lora 2", "--full"] {
        let common = format!("{method} --steps 3 --lr 0.01 --dtype f64");
        let packed = lab.train(&common);
        for variant in [
            "--microbatches 4",
            "--stages 3 --budget 64KiB",
            "--stages 2 --schedule zb-v",
            "--replicas 3 --stages 2 --shard-optimizer",
        ] {
            assert_close(&lab.train(&format!("{common} {variant}")), &packed, 1e-9);
        }
    }
}

#[test]
fn narrower_weights_stay_close() {
    let lab = Lab::new();
    let exact = lab.train("--lora 2 --steps 1")[0];
    for (variant, tolerance) in [("--dtype bf16", 0.02), ("--precision bf16", 0.02), ("--quantize 4", 0.1)] {
        let found = lab.train(&format!("--lora 2 --steps 2 {variant}"))[0];
        assert!(found != exact && (found / exact - 1.0).abs() < tolerance, "{variant}: {found}, not {exact}");
    }
}

#[test]
fn a_run_resumes_bit_for_bit_and_only_as_itself() {
    let lab = Lab::new();
    for method in ["--lora 2", "--full --dtype bf16"] {
        let common = format!("{method} --batch 3 --shuffle --warmup 4 --lr 0.01");
        let whole = lab.train(&format!("{common} --steps 7"));
        assert_ne!(whole, lab.train(&format!("{common} --steps 7").replace("--shuffle", "")));
        lab.train(&format!("{common} --steps 3 --checkpoint run --checkpoint-every 2"));
        assert_eq!(lab.train(&format!("{common} --steps 7 --resume run")), whole[6..]);
        lab.assert_refuses(&format!("train {common} --resume run --seed 1"), "another --seed");
        lab.assert_refuses(&format!("train {common} --resume run --steps 2"), "is at step 3");
        lab.assert_refuses(&format!("train {common} --checkpoint run"), "go on with --resume");
        std::fs::remove_file(lab.path("run")).unwrap();
    }
    lab.train("--full --steps 0 --save first");
    lab.train("--full --steps 1 --save second");
    lab.train("--model first --lora 2 --checkpoint run");
    lab.assert_refuses("train --model second --lora 2 --resume run", "another --model");
}

#[test]
fn a_run_spoils_nothing_that_is_there() {
    let lab = Lab::new();
    lab.train("--lora 2 --lr 0.01 --save tuned");
    let cases = [
        ("--lora 2 --save data/tuned", "cannot make the folder"),
        ("--full --save model", "own folder"),
        ("--full --save tuned", "holds adapter_config.json"),
        ("--lora 2 --checkpoint data", "would replace data"),
        ("--lora 2 --checkpoint same --save same", "is a folder"),
    ];
    for (options, cause) in cases {
        lab.assert_refuses(&format!("train {options}"), cause);
    }
    let before = lab.train("--adapter tuned");
    let output = lab.command("train --adapter tuned --save tuned --lr 1e30 --steps 9").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("diverged"));
    assert_eq!(lab.train("--adapter tuned"), before);
}

#[test]
fn a_chat_also_ends_where_the_model_says() {
    let lab = Lab::new();
    let tokens = |options| lab.lines(&format!("generate --prompt one --tokens 4 {options}"))[0]["tokens"].clone();
    let (plain, first) = (tokens(""), tokens("--chat")[0].clone());
    for ends in [first.clone(), json!([plain[0], first])] {
        lab.write("model/generation_config.json", json!({"eos_token_id": ends}).to_string());
        assert_eq!([tokens(""), tokens("--chat")], [plain.clone(), json!([first])]);
    }
}

#[test]
fn the_held_out_loss_is_over_all_its_tokens() {
    let lab = Lab::new();
    let steps = lab.lines("train --lora 2 --lr 0 --batch 3 --steps 3 --held-out data --held-out-every 2 --stages 2");
    let losses: Vec<_> = steps.iter().map(|step| step["held_out_loss"].as_f64()).collect();
    assert_eq!(losses[0], None);
    assert_close(&[losses[1].unwrap(), losses[2].unwrap()], &[lab.train("--lora 2 --batch 8")[0]; 2], 1e-5);
}

#[test]
fn each_form_of_line_learns_the_right_tokens() {
    let lab = Lab::new();
    let loss = |contents: String| {
        lab.write("line", contents);
        lab.train("--full --data line --batch 1")
    };
    let completion = |prompt, completion| json!({"prompt": prompt, "completion": completion}).to_string();
    let chat = json!({"messages": [{"role": "user", "content": " one "}, {"role": "assistant", "content": "two six"}]});
    assert_eq!(loss(chat.to_string()), loss(completion("<user> one <end> <assistant>", "two six")));
    assert_eq!(loss("\u{feff}\r\n{\"text\": \"one two\"}\r\n \r\n".into()), loss(completion("one", "two")));
    assert_eq!(
        lab.output("generate --chat --prompt one --tokens 4"),
        lab.output("generate --prompt <user>_one_<end>_<assistant> --tokens 4")
    );
}

#[test]
fn a_bad_line_is_named_before_training_starts() {
    let (lab, long) = (Lab::new(), json!({"text": "one ".repeat(20)}).to_string());
    let cases: [(&[u8], &str); 9] = [
        (b"{\"text\": ", "not JSON"),
        (b"{\"prompt\": \"one\"}", "lacks `completion`"),
        (b"{\"completion\": 3, \"prompt\": \"\"}", "`completion` is not a string"),
        (b"[]", "lacks `prompt`"),
        (b"{\"text\": \"\"}", "no token to learn"),
        (b"{\"text\": \"caf\xe9\"}", "not UTF-8"),
        (b"{\"messages\": [{\"role\": \"user\"}]}", "message 1 lacks a string `content`"),
        (b"{\"messages\": [{\"role\": \"system\", \"content\": \"\"}]}", "no systems"),
        (long.as_bytes(), "21 tokens, but the model's context is 20"),
    ];
    for (line, cause) in cases {
        lab.write("bad", [b"{\"text\": \"one\"}\n\n", line].concat());
        for cause in ["bad, line 3", cause] {
            lab.assert_refuses("train --lora 2 --batch 1 --data bad", cause);
        }
    }
    lab.assert_refuses("train --lora 2 --batch 9", "8 examples");
    lab.assert_refuses("generate --prompt one --tokens 20", "context of 20");
    lab.assert_refuses("generate --prompt _", "no tokens");
}

#[test]
fn an_adapter_for_another_model_names_the_first_mismatch() {
    let lab = Lab::new();
    lab.train("--lora 2 --steps 0 --save tuned");
    let cases = [
        ("wider", 3, 20, "layers.0.self_attn.q_proj.lora_A.weight` is [2, 16], but the model needs [2, 20]"),
        ("deeper", 4, 16, "lacks `base_model.model.model.layers.3.self_attn.q_proj.lora_A.weight`"),
        ("shallower", 2, 16, "has `base_model.model.model.layers.2."),
    ];
    for (model, layers, width, cause) in cases {
        lab.write_model(model, layers, width);
        lab.assert_refuses(&format!("generate --model {model} --adapter tuned --prompt one"), cause);
    }
    lab.write("tuned/adapter_config.json", json!({"r": 2, "target_modules": ["q_proj"]}).to_string());
    lab.assert_refuses("train --adapter tuned", "k_proj`, which `target_modules` leaves out");
    lab.write("tuned/adapter_config.json", json!({"r": 2, "use_dora": true}).to_string());
    lab.assert_refuses("train --adapter tuned", "`use_dora` is true");
}

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[test]
fn a_gpu_matches_the_cpu() {
    let lab = Lab::new();
    let on_gpu = |arguments: &str| {
        let mut command = lab.command(&format!("{arguments} --json --device cuda"));
        stand_in::provide_gpu(&mut command, &lab.path(""));
        command
    };
    let (training, generation) =
        ("--lora 2 --steps 2 --lr 0.01 --quantize 4", "generate --prompt count_two --tokens 3");
    assert_close(&tiny::figures(&mut on_gpu(&format!("train {training}"))), &lab.train(training), 1e-3);
    let line: serde_json::Value = serde_json::from_slice(&on_gpu(generation).output().unwrap().stdout).unwrap();
    assert_eq!(line["tokens"], lab.lines(generation)[0]["tokens"]);
}
