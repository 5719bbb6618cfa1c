//! What a call of a schedule costs, for those who plan recomputation.

use super::blocks::Cut;
use super::schedule::Schedule;
use super::work::{Needed, Work};
use super::{Call, bounds};
use crate::formula::Launch;
use crate::{Device, Result};

/// Along each dimension of the mask, the parts that are told apart.
const PARTS: usize = 16;

/// Roughly the floating-point operations that give outputs with these strides: two for each term of a product, and one
/// for each operand and result at each place of another region.
///
/// What the mask is sure to hide counts for nothing. Nor does a loop over no more places than `one_pass`.
pub fn operations(
    schedule: &Schedule,
    launch: &Launch,
    call: &Call,
    outputs: &[Option<&[usize]>],
    one_pass: usize,
) -> Result<f64> {
    let work = Work::new(schedule, launch, call, outputs, Device::Cpu)?;
    let visible = visible_share(&work);
    let of_region = |it: &Needed| {
        let each = if it.is_product() { 2 } else { it.region.loads.len() + it.region.stores.len() };
        let share = if work.masked & !it.dims == 0 { visible } else { 1.0 };
        share * each as f64 * work.elements(it.dims) as f64
    };
    let counts = |it: &&Needed| !it.is_idle && (it.is_product() || work.elements(it.dims) > one_pass);
    Ok(work.regions.iter().filter(counts).map(of_region).sum())
}

fn visible_share(work: &Work) -> f64 {
    let (Some(mask), mut cut) = (&work.schedule.mask, Cut::none(work.launch.shape)) else { return 1.0 };
    for &dim in work.order.iter().rev().filter(|&dim| work.masked >> dim & 1 == 1).take(2) {
        cut.parts[dim] = work.launch.shape[dim].min(PARTS);
    }
    let is_seen = |&part: &usize| bounds::over(work, &cut.area_of(part, work.launch.shape), mask.bound) != bounds::ZERO;
    (0..cut.tasks()).filter(is_seen).count() as f64 / cut.tasks() as f64
}
