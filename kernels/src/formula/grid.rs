//! Any strided tensor, seen as rows and columns, and the moving of tiles into and out of it.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Stored;
use crate::dtype::convert;
use crate::isa::vectorised;
use crate::layout::coalesce;
use crate::transpose::transpose;

/// Maps a row or column number to a position in a buffer.
#[derive(Clone, Debug, Default)]
pub(super) struct Walk(SmallVec<[(usize, usize); 3]>);

impl Walk {
    pub(super) fn new(dims: impl Iterator<Item = (usize, usize)>) -> Self {
        Self(coalesce(dims))
    }

    /// The length and step of its innermost evenly spaced run.
    pub(super) fn inner(&self) -> (usize, usize) {
        self.0.last().copied().unwrap_or((1, 0))
    }

    pub(super) fn is_constant(&self) -> bool {
        self.0.iter().all(|&(_, stride)| stride == 0)
    }

    pub(super) fn is_dense(&self) -> bool {
        self.even_step() == Some(1)
    }

    /// The distance between all neighbours, if there is only one.
    #[inline]
    fn even_step(&self) -> Option<usize> {
        (self.0.len() <= 1).then(|| self.inner().1)
    }

    /// The position of item `index`, and how many items from there on are evenly spaced.
    #[inline]
    fn locate(&self, mut index: usize) -> (usize, usize) {
        let (run, step) = self.inner();
        if self.0.len() <= 1 {
            return (index * step, usize::MAX);
        }
        let left = run - index % run;
        let mut position = 0;
        for &(size, stride) in self.0.iter().rev() {
            position += index % size * stride;
            index /= size;
        }
        (position, left)
    }
}

/// A rectangle of the space. In a tile it lies row by row, or column by column if transposed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub(super) rows: Range<usize>,
    pub(super) cols: Range<usize>,
    pub(super) transposed: bool,
}

impl Window {
    pub(super) fn size(&self) -> usize {
        self.rows.len() * self.cols.len()
    }
}

/// An evenly spaced part of a window: `lines` lines of `len` elements each.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub(super) lines: usize,
    pub(super) len: usize,
    /// Where it starts in the buffer, and the steps there between lines and within one.
    pub(super) start: usize,
    pub(super) line_step: usize,
    pub(super) step: usize,
    /// Where it starts in the tile, and the step there between lines.
    pub(super) tile_start: usize,
    pub(super) tile_line_step: usize,
}

impl Patch {
    /// One of its lines in a tile.
    #[inline(always)]
    pub(super) fn line<T>(self, tile: &[T], line: usize) -> &[T] {
        &tile[self.tile_start + line * self.tile_line_step..][..self.len]
    }

    /// Each line's first position in the buffer, and its range in the tile.
    #[inline(always)]
    pub(super) fn each_line(self) -> impl Iterator<Item = (usize, Range<usize>)> {
        (0..self.lines).map(move |line| {
            let first = self.tile_start + line * self.tile_line_step;
            (self.start + line * self.line_step, first..first + self.len)
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Grid {
    pub(super) offset: usize,
    pub(super) rows: Walk,
    pub(super) cols: Walk,
}

impl Grid {
    /// A grid whose position is `row * row_step + col * col_step`.
    pub(super) fn regular(row_step: usize, col_step: usize) -> Self {
        let walk = |step| Walk([(usize::MAX, step)].into_iter().collect());
        Self { offset: 0, rows: walk(row_step), cols: walk(col_step) }
    }

    #[inline(always)]
    pub(super) fn for_each_patch(&self, window: &Window, mut visit: impl FnMut(Patch)) {
        let (mut slow, mut fast) = ((&self.rows, &window.rows), (&self.cols, &window.cols));
        if window.cols.len() == 1 || window.transposed && window.rows.len() != 1 {
            std::mem::swap(&mut slow, &mut fast);
        }
        let (line_step, step, tile_line_step) = (slow.0.inner().1, fast.0.inner().1, fast.1.len());
        let mut line = slow.1.start;
        while line < slow.1.end {
            let (line_start, lines) = slow.0.locate(line);
            let lines = lines.min(slow.1.end - line);
            let mut item = fast.1.start;
            while item < fast.1.end {
                let (item_start, len) = fast.0.locate(item);
                let len = len.min(fast.1.end - item);
                let start = self.offset + line_start + item_start;
                let tile_start = (line - slow.1.start) * tile_line_step + item - fast.1.start;
                visit(Patch { lines, len, start, line_step, step, tile_start, tile_line_step });
                item += len;
            }
            line += lines;
        }
    }

    /// Where the window lies, if the buffer holds it exactly as a tile would.
    #[inline]
    pub(super) fn as_tile(&self, window: &Window) -> Option<Range<usize>> {
        let (Some(row_step), Some(col_step)) = (self.rows.even_step(), self.cols.even_step()) else {
            return self.as_uneven_tile(window);
        };
        let (rows, cols) = (window.rows.len(), window.cols.len());
        let steps = if window.transposed { (1, rows) } else { (cols, 1) };
        let start = self.offset + window.rows.start * row_step + window.cols.start * col_step;
        ((rows == 1 || row_step == steps.0) && (cols == 1 || col_step == steps.1)).then(|| start..start + rows * cols)
    }

    /// Whether every row is the same run of the buffer.
    pub(super) fn is_one_row(&self) -> bool {
        self.rows.is_constant() && self.cols.is_dense()
    }

    /// Whether neighbouring rows lie closer together than neighbouring columns, as in a transposed matrix.
    pub(super) fn runs_along_rows(&self, rows: usize) -> bool {
        let ((run, row_step), (_, col_step)) = (self.rows.inner(), self.cols.inner());
        row_step != 0 && row_step < col_step && (run >= 8 || run == rows)
    }

    fn as_uneven_tile(&self, window: &Window) -> Option<Range<usize>> {
        let mut found = None;
        self.for_each_patch(window, |patch| {
            let whole = patch.lines * patch.len == window.size();
            if whole && (patch.step == 1 || patch.len == 1) && (patch.line_step == patch.len || patch.lines == 1) {
                found = Some(patch.start..patch.start + window.size());
            }
        });
        found
    }

    pub(super) fn gather<S: Stored, T: Stored>(&self, window: &Window, source: &[S], tile: &mut [T]) {
        vectorised(
            #[inline(always)]
            || {
                self.for_each_patch(
                    window,
                    #[inline(always)]
                    |patch| gather_patch(patch, source, tile),
                );
            },
        );
    }
}

#[inline(always)]
fn gather_patch<S: Stored, T: Stored>(patch: Patch, source: &[S], tile: &mut [T]) {
    if patch.step > 1 && patch.line_step == 1 {
        // Transposed: follow the source, whose cache lines are the scarce thing.
        if const { S::DTYPE.is(T::DTYPE) } {
            let source = (bytemuck::cast_slice(&source[patch.start..]), patch.step);
            return transpose(
                source,
                [patch.lines, patch.len],
                #[inline(always)]
                |[line, item], values: &[T]| {
                    tile[patch.tile_start + line * patch.tile_line_step + item..][..values.len()]
                        .copy_from_slice(values);
                },
            );
        }
        for item in 0..patch.len {
            let column = tile[patch.tile_start + item..].iter_mut().step_by(patch.tile_line_step);
            for (to, from) in column.zip(&source[patch.start + item * patch.step..][..patch.lines]) {
                *to = from.cast();
            }
        }
        return;
    }
    for (start, line) in patch.each_line() {
        match patch.step {
            0 => tile[line].fill(source[start].cast()),
            1 => convert(&source[start..start + patch.len], &mut tile[line]),
            step => {
                for (to, from) in tile[line].iter_mut().zip(source[start..].iter().step_by(step)) {
                    *to = from.cast();
                }
            }
        }
    }
}

/// An output buffer that several threads write at once, each through windows of its own.
pub(super) struct Shared<'a> {
    start: *mut u8,
    len: usize,
    borrow: std::marker::PhantomData<&'a mut [u8]>,
}

#[allow(unsafe_code)]
// SAFETY: the only access is through `slice`, whose callers keep threads apart.
unsafe impl Sync for Shared<'_> {}

#[allow(unsafe_code)]
impl<'a> Shared<'a> {
    pub(super) fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: std::marker::PhantomData }
    }

    pub(super) fn address(&self) -> *const u8 {
        self.start
    }

    /// # Safety
    /// Nothing else may touch these elements while the slice lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(super) unsafe fn slice<S: Stored>(&self, range: Range<usize>) -> &mut [S] {
        assert!(range.start <= range.end && range.end <= self.len / size_of::<S>());
        // SAFETY: the range was just checked to lie in the borrowed bytes, and the caller vouches for exclusivity.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(self.start.add(range.start * size_of::<S>()), range.len() * size_of::<S>())
        };
        bytemuck::cast_slice_mut(bytes)
    }

    /// Copies a tile into the buffer, or out of it.
    ///
    /// # Safety
    /// Nothing else may touch the window's elements meanwhile.
    pub(super) unsafe fn exchange<S: Stored, T: Stored>(&self, grid: &Grid, window: &Window, mut tile: Exchange<T>) {
        vectorised(
            #[inline(always)]
            || {
                grid.for_each_patch(
                    window,
                    #[inline(always)]
                    |patch| {
                        let run = if patch.step == 1 { patch.len } else { 1 };
                        for (start, line) in patch.each_line() {
                            for item in (0..patch.len).step_by(run) {
                                let (start, first) = (start + item * patch.step, line.start + item);
                                // SAFETY: these elements belong to the window.
                                let stored = unsafe { self.slice::<S>(start..start + run) };
                                match &mut tile {
                                    Exchange::Store(tile) => convert(&tile[first..first + run], stored),
                                    Exchange::Load(tile) => convert(stored, &mut tile[first..first + run]),
                                }
                            }
                        }
                    },
                );
            },
        );
    }
}

pub(super) enum Exchange<'a, T> {
    Store(&'a [T]),
    Load(&'a mut [T]),
}
