//! Runs one scan on one block. A thread takes a lane or, if those are few, one chunk of its steps.

use super::{Block, MOST_DIMS};
use crate::regions::view::{Steps, View};
use crate::regions::work::Work;
use crate::{DType, Result};

pub(super) const SOURCE: &str = include_str!("scan.cu");

/// So many keep a GPU busy.
const ENOUGH_THREADS: usize = 1 << 15;
/// The words that hold the source's `Summary`.
const SUMMARY_WORDS: usize = 3;

/// `views` are those that [`Steps`] describes, over the lanes.
pub(in crate::regions) fn scan(work: &Work, lanes: &[usize], views: &[View], steps: Steps) -> Result<()> {
    let (count, mut dims): (usize, Vec<usize>) = (lanes.iter().product(), (0..lanes.len()).collect());
    // Each thread goes over the summaries of the chunks before its own, so there are no more of those than steps.
    let chunk = steps.count.div_ceil((ENOUGH_THREADS / count).clamp(1, steps.count.isqrt()));
    let threads = count * steps.count.div_ceil(chunk);
    let shape = [threads * SUMMARY_WORDS];
    let mut block = Block { work, shape: &shape, held: Vec::new() };
    let summaries = if threads > count { block.stage(&[0], DType::I64)?.address } else { 0 };

    let first = |view: &View| view.span().map_or(0, |span| span.address(view.place.start, 1).addr() as i64);
    let mut words: Vec<i64> = (0..5).map(|at| views.get(at).map_or(0, first)).collect();
    words.extend(steps.apart);
    words.extend([count, steps.count, chunk, dims.len()].map(|number| number as i64));
    dims.sort_by_key(|&dim| views[2].place.steps[dim]);
    for &dim in &dims {
        words.push(lanes[dim] as i64);
        words.extend((0..5).map(|at| views.get(at).map_or(0, |view| view.place.steps[dim])));
    }
    words.resize(words.len() + 6 * (MOST_DIMS - dims.len()), 0);
    let words: Vec<u64> = words.into_iter().map(i64::cast_unsigned).collect();
    for name in ["summarize", "finish"].into_iter().skip(usize::from(summaries == 0)) {
        block.launch((SOURCE, name), work.launch.compute, threads, [vec![summaries], words.clone()])?;
    }
    Ok(())
}
