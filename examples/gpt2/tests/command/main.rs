//! Runs the program as a user would.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cuda;

use std::process::{Command, Output};

const TINY: &str = "--layers 4 --width 16 --heads 2";

fn program(folder: &tempfile::TempDir, options: &str) -> Command {
    // Read at run time, so that this test can move with the program.
    let mut command = Command::new(std::env::var_os("CARGO_BIN_EXE_gpt2").unwrap());
    command.current_dir(folder).args(options.split_whitespace());
    command
}

fn run(folder: &tempfile::TempDir, options: &str) -> Output {
    program(folder, options).output().unwrap()
}

fn training(folder: &tempfile::TempDir, options: &str) -> Command {
    program(folder, &format!("--json --batch 5 --seq 16 --lr 1e-2 {options}"))
}

fn train(folder: &tempfile::TempDir, options: &str) -> Vec<[f64; 2]> {
    steps(&mut training(folder, options))
}

/// Each step's loss and norm.
fn steps(training: &mut Command) -> Vec<[f64; 2]> {
    let output = training.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let steps = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    steps.map(Result::unwrap).map(|step| ["loss", "grad_norm"].map(|key| step[key].as_f64().unwrap())).collect()
}

#[test]
fn the_loss_falls_and_a_resumed_run_continues_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    for dtype in ["f32", "bf16"] {
        let whole = train(&folder, &format!("{TINY} --dtype {dtype} --dropout 0.1 --steps 20"));
        assert!((whole[0][0] - 256_f64.ln()).abs() < 0.1 && whole[19][0] < 3.6, "{whole:?}");
        train(&folder, &format!("{TINY} --dtype {dtype} --dropout 0.1 --steps 12 --save half"));
        assert_eq!(train(&folder, &format!("--dtype {dtype} --dropout 0.1 --steps 20 --resume half")), whole[12..]);
    }
}

#[test]
fn bf16_follows_f32_and_reports_more_digits_than_it_has() {
    let folder = tempfile::tempdir().unwrap();
    let plain = train(&folder, &format!("{TINY} --steps 5"));
    for variant in [
        "--precision bf16",
        "--precision bf16 --stages 2 --budget 100KiB",
        "--dtype bf16",
        "--dtype bf16 --budget 1MiB",
    ] {
        for ([loss, _], [expected, _]) in train(&folder, &format!("{TINY} --steps 5 {variant}")).iter().zip(&plain) {
            assert!(loss != expected && (loss / expected - 1.0).abs() < 2e-3, "{variant}: {loss}, not {expected}");
            assert_ne!(opforge::bf16::from_f64(*loss).to_f64(), *loss);
        }
    }
}

#[test]
fn pipelines_and_recompute_train_as_the_plain_model_does() {
    let folder = tempfile::tempdir().unwrap();
    let common = "--microbatches 3 --clip 1 --dropout 0.1 --dtype f64";
    let plain = train(&folder, &format!("{TINY} {common} --steps 4"));
    train(&folder, &format!("{TINY} {common} --steps 2 --stages 3 --save half"));
    let variants = [
        "--recompute full",
        "--budget 200KiB",
        "--stages 2 --schedule gpipe --recompute selective",
        "--stages 4 --schedule zb-h1",
        "--stages 2 --schedule interleaved",
        "--stages 3 --schedule zb-v --trace trace",
        "--replicas 2",
        "--replicas 4 --stages 2 --shard-optimizer",
    ];
    for variant in variants {
        let resumed = train(&folder, &format!("{common} --steps 4 --resume half {variant}"));
        let close = |(got, expected): (&f64, &f64)| (got / expected - 1.0).abs() < 1e-10;
        assert!(
            resumed.len() == 2 && resumed.as_flattened().iter().zip(plain[2..].as_flattened()).all(close),
            "{variant}"
        );
    }
    assert!(std::fs::read_to_string(folder.path().join("trace")).unwrap().contains("rank 2"));
}

#[test]
fn a_kill_during_a_save_leaves_a_whole_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    train(&folder, "--width 384 --steps 0 --save run");
    let before = std::fs::read(folder.path().join("run")).unwrap();
    let mut saving = training(&folder, "--resume run --steps 0 --stages 2 --save run").spawn().unwrap();
    while std::fs::read_dir(&folder).unwrap().count() == 1 && saving.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    saving.kill().and_then(|()| saving.wait()).unwrap();
    // Had the save ended first, it would have written the same bytes.
    assert!(std::fs::read(folder.path().join("run")).unwrap() == before);
}

#[test]
fn a_sample_continues_the_text() {
    let output = run(&tempfile::tempdir().unwrap(), &format!("{TINY} --steps 1 --sample 5 --stages 2"));
    assert!(output.stdout.starts_with(b"The cloc") && output.stdout.len() >= 14, "{output:?}");
}

#[test]
fn bad_input_names_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("short"), "too short").unwrap();
    let cases = [
        ("--text absent", "cannot read absent"),
        ("--text short", "the text has 9 tokens"),
        ("--resume short", "not a safetensors file"),
        ("--heads 5", "5 heads do not divide a width of 96"),
        ("--dropout 2", "between 0 and 1"),
        ("--microbatches 13", "12 sequences cannot be cut into 13 microbatches"),
        ("--budget 1KiB", "budget"),
        ("--batch 0", "at least one token"),
    ];
    for (options, cause) in cases {
        let output = run(&folder, options);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{options}: {message}");
    }
}
