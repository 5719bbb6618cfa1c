//! `opforge schedule`.

use std::process::Command;

/// Runs it beside a file named `own`, and returns its output, or else its error output.
fn schedule(own: &str, args: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own"), own).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_opforge"));
    let output = command.arg("schedule").args(args.split(' ')).current_dir(&folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn it_draws_a_named_schedule_or_a_file() {
    let chart = schedule("", "1f1b --stages 2 --microbatches 8").unwrap();
    assert!(chart.starts_with("0F0 0F1 ") && chart.contains("duration 27, bubble 3, speed-up 1.78"), "{chart}");
    assert!(schedule("", "zb-v --svg").unwrap().starts_with("<svg "));
    assert!(schedule("0F0 0B0 # the only rank", "own --forward 2").unwrap().contains("duration 4,"));
}

#[test]
fn bad_input_names_its_cause() {
    let cases = [
        ("2f2b", "there is no schedule `2f2b`; choose from gpipe"),
        ("own", "deadlock: 0B0 on rank 0 waits for 0F0"),
        ("gpipe --stages 0", "at least one stage"),
        ("gpipe --chunks 2", "only to interleaved"),
        ("gpipe --forward 0", "costs must be positive"),
    ];
    for (args, cause) in cases {
        let message = schedule("0B0 0F0", args).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
