//! On the stand-in for a GPU, or with `OPFORGE_TEST_GPU` on a real one.

#[path = "../../../../tests/cuda/stand_in/mod.rs"]
mod stand_in;

use std::collections::BTreeSet;

use stand_in::{has_real_gpu, provide_gpu};

use crate::{TINY, program, steps};

/// Returns the stand-in's log.
fn assert_matches_the_cpu(options: &str, device: &str, tolerance: f64) -> String {
    let (folder, options) = (tempfile::tempdir().unwrap(), format!("--json --steps 2 --dropout 0.1 {options}"));
    let found = steps(provide_gpu(program(&folder, &options).args(["--device", device]), folder.path()));
    let expected = steps(&mut program(&folder, &options));
    println!("{options}: losses and norms {found:?}, and on the CPU {expected:?}");
    assert_eq!(found.len(), 2);
    assert!(found.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < tolerance * b));
    std::fs::read_to_string(folder.path().join("log")).unwrap_or_default()
}

#[test]
fn steps_match_the_cpu() {
    assert_matches_the_cpu(&format!("{TINY} --batch 5 --seq 16 --lr 1e-2"), "cuda", 1e-5);
}

#[test]
fn steps_of_all_12_blocks_match_the_cpu_in_f32_and_bf16() {
    let size = if has_real_gpu() { "--width 768 --heads 12 --seq 256" } else { "--width 16 --heads 2 --seq 8" };
    for (dtype, tolerance) in [("f32", 1e-3), ("bf16", 3e-2)] {
        assert_matches_the_cpu(&format!("--layers 12 {size} --batch 2 --lr 1e-5 --dtype {dtype}"), "cuda", tolerance);
    }
}

#[test]
fn ranks_spread_over_the_gpus_unless_one_is_named() {
    let gpus_used = |device| {
        let log = assert_matches_the_cpu(&format!("{TINY} --batch 3 --seq 8 --stages 3"), device, 1e-5);
        log.lines().filter_map(|line| line.strip_prefix("launch ")?.chars().next()).collect::<BTreeSet<_>>()
    };
    let spread = gpus_used("cuda");
    if !has_real_gpu() {
        assert_eq!([spread, gpus_used("cuda:1")], [['0', '1'].into(), ['1'].into()]);
    }
}
