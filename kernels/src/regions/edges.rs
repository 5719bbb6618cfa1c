//! Cuts the edges off a box, so that in the rest a shifted subscript stays in range, and is only strides.

use std::ops::Range;

use super::blocks::Area;
use super::view::{Lookup, View};
use crate::layout::Dims;

/// The positions along a dimension at which no linear pick that varies along it leaves its axis. `None` if there is no
/// such pick.
pub(super) fn interior(shape: &[usize], views: &[View], dim: usize) -> Option<Range<usize>> {
    let mut face: Dims = shape.into();
    face[dim] = 1;
    let picks = views.iter().flat_map(|view| &view.picks).filter(|pick| !matches!(pick.lookup, Lookup::Table(_)));
    let ranges = picks.filter(|pick| pick.number.steps[dim] != 0).map(|pick| {
        let ([least, most], step) = (pick.number.bounds(&face), i128::from(pick.number.steps[dim]));
        let (to_first, to_last) = (least.saturating_neg(), (i128::from(pick.size) - 1).saturating_sub(most));
        let [near, far] = if step > 0 { [to_first, to_last] } else { [to_last, to_first].map(i128::saturating_neg) };
        let first_beyond = |distance: i128| distance.div_euclid(step.abs()).clamp(-1, shape[dim] as i128 - 1) + 1;
        first_beyond(near.saturating_sub(1)) as usize..first_beyond(far) as usize
    });
    ranges.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
}

/// The interior of a box, and then whichever edges it has along that dimension.
pub(super) fn around(shape: &[usize], dim: usize, interior: Range<usize>) -> impl Iterator<Item = Area> {
    let parts = [interior.clone(), 0..interior.start, interior.end..shape[dim]];
    parts.into_iter().filter(|part| !part.is_empty()).map(move |part| {
        let mut area: Area = shape.iter().map(|&size| 0..size).collect();
        area[dim] = part;
        area
    })
}
