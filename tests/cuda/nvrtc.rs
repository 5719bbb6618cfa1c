//! Compiles the kernels with the real NVRTC, which needs no GPU. `scripts/nvrtc.sh` runs these tests.

use std::{fs, thread};

use opforge::DType;
use opforge::kernel::CudaSource;
use opforge::ops::OPS;

/// Compiles one formula op in every `every`, and returns how many kernels that made.
fn compile_formulas(dtype: DType, wide: bool, architecture: &str, every: usize) -> usize {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = |first| {
        let cubins = OPS.all().step_by(every).skip(first).step_by(threads).flat_map(|op| {
            op.cubins(dtype, wide, architecture).unwrap_or_else(|error| panic!("{op:?} for {dtype}: {error}"))
        });
        cubins.inspect(|cubin| assert!(cubin.starts_with(b"\x7fELF"))).count()
    };
    let count = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{architecture} {dtype}{}: {count} formula kernels", if wide { ", 64-bit positions" } else { "" });
    count
}

/// Each file, if it serves this dtype.
fn compile_hand_written(dtype: DType, architecture: &str) {
    for folder in ["ops/cuda", "optim"] {
        for entry in fs::read_dir(format!("{}/runtime/{folder}", env!("CARGO_MANIFEST_DIR"))).into_iter().flatten() {
            let path = entry.unwrap().path();
            if path.extension() == Some("cu".as_ref()) && (folder != "optim" || dtype.is_float() && dtype.size() > 2) {
                let source = CudaSource::new(fs::read_to_string(&path).unwrap().leak());
                source.check(dtype, architecture).unwrap_or_else(|error| panic!("{path:?} for {dtype}: {error}"));
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn sample() {
    assert!(compile_formulas(DType::F32, false, "sm_80", 1) > 150);
    compile_hand_written(DType::F32, "sm_80");
    for (dtype, wide) in [(DType::BF16, false), (DType::F16, true), (DType::F64, false), (DType::I64, true)] {
        assert!(compile_formulas(dtype, wide, "sm_90", if dtype.is_float() { 17 } else { 5 }) > 0);
    }
    compile_hand_written(DType::F16, "sm_90");
    for dtype in [DType::U8, DType::I8, DType::I32] {
        assert!(compile_formulas(dtype, false, "sm_90", 5) > 0);
    }
    compile_hand_written(DType::U8, "sm_90");
    let with_axes = crate::axes::OPS.all().chain(crate::products::OPS.all());
    for (op, dtype) in with_axes.zip([DType::BF16, DType::F32, DType::F16, DType::F64].into_iter().cycle()) {
        assert!(op.cubins(dtype, false, "sm_80").unwrap().len() > 2, "{op:?}");
    }
    // Consumer cards do f64 at 1/64 of the rate.
    for source in [include_str!("../../runtime/ops/cuda/creation.cu"), include_str!("../../runtime/ops/cuda/scans.cu")]
    {
        let ptx = String::from_utf8(opforge_kernels::cuda::compile(source, DType::F32, "compute_80").unwrap()).unwrap();
        assert!(ptx.contains("add.rn.f32") && !ptx.contains("add.rn.f64") && !ptx.contains("fma.rn.f64"));
    }
}

#[test]
#[ignore = "needs NVRTC, and is slow"]
fn full() {
    for architecture in ["sm_80", "sm_90"] {
        for &dtype in DType::ALL {
            assert!(compile_formulas(dtype, false, architecture, 1) > 0);
            assert!(compile_formulas(dtype, true, architecture, 1) > 0);
            compile_hand_written(dtype, architecture);
        }
    }
}
