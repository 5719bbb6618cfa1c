//! One test, so that nothing else in the process takes memory.
#![cfg(target_os = "linux")]

use candle_core::{DType, Device, Result, Var};
use candle_gallery::candle_ops::{noisy, reglu};
use opforge_candle::ops;

fn resident_pages_after(calls: usize) -> Result<usize> {
    for _ in 0..calls {
        let x = Var::ones(256, DType::F64, &Device::Cpu)?;
        ops::exp(&noisy(&reglu(&x, &x)?)?)?.backward()?;
        assert!(reglu(&x, &x.narrow(0, 0, 3)?).is_err());
    }
    std::fs::read_to_string("/proc/self/statm")?.split(' ').nth(1).unwrap().parse().map_err(Into::into)
}

#[test]
fn it_is_flat_over_ten_thousand_calls() -> Result<()> {
    let warm = resident_pages_after(500)?;
    // That is 25 bytes a round.
    assert!(resident_pages_after(10_000)? <= warm + 64);
    Ok(())
}
