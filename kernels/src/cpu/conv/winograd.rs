//! Dense 3 x 3 convolution at stride 1, with 16 products for each tile of 2 x 2 outputs where the plain way takes 36.
//! Also 4 x 4 at stride 2 with a padding of 1, the usual transposed convolution, with 36 in place of 64.
//!
//! A band of an image is transposed, so that the transforms run along the channels as whole vectors. Each of a tile's
//! points is then one matrix product over many tiles. Larger tiles would save more, but lose accuracy, and let an
//! output depend on inputs outside its window.
//!
//! The transforms subtract inputs from each other, which makes a NaN of an infinity. So each kernel says whether its
//! results are finite, and the caller otherwise goes the plain way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Conv;
use super::transforms::{self, Channels, LANES, both_ways, strided};
use crate::gemm::{self, Elements, Factor, Floats, Matrix, MatrixMut, Write, even_ranges};
use crate::isa::vectorised;
use crate::scratch::Scratch;
use crate::{Precision, parallel};

const MOST_POINTS: usize = 36;
/// The tiles in one product.
const TILES: usize = 112;
/// The output channels in one product.
const OUTPUTS: usize = 128;
/// The input channels of one task of the weight's gradient.
const INPUTS: usize = 64;
/// With fewer channels or tiles the transforms cost more than they save.
const LEAST_CHANNELS: usize = 16;
const LEAST_TILES: usize = 48;
/// With more in a row of tiles, or of channels, a thread's scratch would have no limit.
const MOST: usize = 1 << 11;

type Chunk = [f32; LANES];

/// What a convolution does to the size of an image.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Dense,
    Halving,
    /// The input's gradient of one that halves.
    Doubling,
}

impl Form {
    fn points(self) -> usize {
        if self == Self::Dense { 16 } else { MOST_POINTS }
    }

    fn taps(self) -> usize {
        if self == Self::Dense { 9 } else { 16 }
    }

    /// The outputs along a side of a tile.
    fn side(self) -> usize {
        if self == Self::Doubling { 4 } else { 2 }
    }

    /// The elements in a row of points. The spare cache line keeps rows out of each other's cache sets.
    fn pitch(self, channels: usize) -> usize {
        self.points() * channels.next_multiple_of(LANES) + 16
    }

    fn at_point(self, points: &[f32], rows: usize, channels: usize, point: usize) -> Factor<'_> {
        Matrix::new(points, rows, self.pitch(channels)).cols(columns_of(point, channels)).factor(Precision::F32)
    }
}

/// Where the pixels of each tile start in some images.
#[derive(Clone, Copy)]
struct Grid {
    side: Side,
    step: usize,
    /// How far before the first pixel the first tile starts, down and across.
    reach: [isize; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Winograd {
    form: Form,
    images: usize,
    groups: usize,
    input: Side,
    output: Side,
    /// How far before an output its first tap reads, down and across.
    reach: [isize; 2],
    /// Whether this is the input's gradient, whose weights are turned round.
    is_transposed: bool,
}

/// One group of one image.
#[derive(Clone, Copy)]
struct Side {
    channels: usize,
    height: usize,
    width: usize,
}

/// Some rows of tiles of one group of one image.
struct Band {
    slab: usize,
    rows: Range<usize>,
}

/// Some output channels of some bands, which go through each product together.
struct Piece<'o> {
    group: usize,
    outputs: Range<usize>,
    bands: Vec<Band>,
    /// Where each band goes: a row for each channel.
    places: Vec<MatrixMut<'o, f32>>,
}

impl Winograd {
    pub(super) fn new(conv: &Conv) -> Option<Self> {
        let &Conv { images, groups, inputs, outputs, plane } = conv;
        let windows @ [down, across] = [plane.down, plane.across];
        let input = Side { channels: inputs, height: down.input, width: across.input };
        let output = Side { channels: outputs, height: down.output, width: across.output };
        let suits = |side: Side| {
            let tiles = images.saturating_mul(side.height.div_ceil(2)).saturating_mul(side.width.div_ceil(2));
            let row = side.channels.saturating_mul(side.width.div_ceil(2).max(TILES));
            side.channels >= LEAST_CHANNELS && tiles >= LEAST_TILES && row <= MOST * TILES
        };
        let form = match windows.map(|it| (it.kernel, it.stride, it.dilation, it.padding)) {
            [(3, 1, 1, ..=2), (3, 1, 1, ..=2)] => Form::Dense,
            [(4, 2, 1, 1), (4, 2, 1, 1)] => Form::Halving,
            _ => return None,
        };
        let reach = windows.map(|window| window.padding as isize);
        let winograd = Self { form, images, groups, input, output, reach, is_transposed: false };
        (suits(input) && suits(output)).then_some(winograd)
    }

    /// The convolution that takes the output's gradient to the input's.
    pub(super) fn transposed(self) -> Self {
        let form = if self.form == Form::Halving { Form::Doubling } else { self.form };
        let reach = self.reach.map(|reach| 2 - reach);
        Self { form, input: self.output, output: self.input, reach, is_transposed: true, ..self }
    }

    /// The elements of the transformed weights.
    pub(super) fn scratch_len(&self) -> usize {
        self.groups * self.input.channels * self.form.pitch(self.output.channels)
    }

    /// Returns whether the results are finite.
    pub(super) fn convolve(
        &self,
        out: &mut [f32],
        x: Floats,
        weight: Floats,
        bias: Option<&[f32]>,
        room: &mut [f32],
    ) -> bool {
        let (Self { input, output, .. }, weights) = (*self, &mut room[..self.scratch_len()]);
        match self.form {
            Form::Dense => self.transform_weights(weight, weights, transforms::from_taps),
            Form::Halving | Form::Doubling => self.transform_weights(weight, weights, strided::from_taps),
        }
        let (weights, is_finite) = (&*weights, AtomicBool::new(true));
        parallel::for_each(usize::MAX, self.cut(out).into_iter(), |Piece { group, outputs, bands, places }| {
            let tiles = self.inputs_as_points(x, &bands, 0..input.channels);
            let (count, first) = (self.count_tiles(&bands), group * input.channels * self.form.pitch(output.channels));
            let mut sums = Scratch::new(count * self.form.pitch(outputs.len()));
            for point in 0..self.form.points() {
                let left = self.form.at_point(&tiles, count, input.channels, point);
                let right =
                    self.form.at_point(&weights[first..], input.channels, output.channels, point).cols(outputs.clone());
                let mut sums = MatrixMut::new(&mut sums, count, self.form.pitch(outputs.len()));
                gemm::multiply_here(sums.cols(columns_of(point, outputs.len())), Write::Replace, 1.0, left, right);
            }
            let (mut sums, bias) =
                (&*sums, bias.map_or(&[][..], |bias| &bias[group * output.channels..][outputs.clone()]));
            for (band, out) in bands.into_iter().zip(places) {
                let own = sums.split_off(..self.count_tiles(&[band]) * self.form.pitch(outputs.len()));
                let (own, form, width) = (own.unwrap_or_default(), self.form, output.width);
                let are_finite = match form {
                    Form::Dense => write_outputs(form, own, bias, width, out, transforms::to_outputs),
                    Form::Halving => write_outputs(form, own, bias, width, out, strided::to_outputs),
                    Form::Doubling => write_outputs(form, own, bias, width, out, strided::to_inputs),
                };
                is_finite.fetch_and(are_finite, Relaxed);
            }
        });
        is_finite.into_inner()
    }

    /// Writes each of `parts`, whose sum is the weight's gradient. Returns whether they are finite.
    pub(super) fn weight_grad<'p>(
        &self,
        parts: impl Iterator<Item = &'p mut [f32]>,
        x: Floats,
        signal: Floats,
    ) -> bool {
        let (Self { input, output, groups, .. }, parts) = (*self, parts.collect::<Vec<_>>());
        let (part_count, area, is_finite) = (parts.len(), self.form.taps(), AtomicBool::new(true));
        let of_groups = parts.into_iter().enumerate().flat_map(|(part, grad)| {
            grad.chunks_mut(grad.len() / groups).enumerate().map(move |(group, grad)| ([part, group], grad))
        });
        let tasks = of_groups.flat_map(|(place, grad)| {
            let tiles = MatrixMut::new(grad, output.channels, area * input.channels).tiles([OUTPUTS, area * INPUTS]);
            tiles.map(move |tile| (place, tile))
        });
        parallel::for_each(usize::MAX, tasks, |([part, group], ([outputs, taps], grad))| {
            let (inputs, bands) = (taps.start / area..taps.end / area, self.bands(group).collect::<Vec<_>>());
            let mut sums = Scratch::new(inputs.len() * self.form.pitch(outputs.len()));
            sums.fill(0.0);
            for bands in bands.chunks(self.bands_at_once()).skip(part).step_by(part_count) {
                let (tiles, count) = (self.inputs_as_points(x, bands, inputs.clone()), self.count_tiles(bands));
                let grid = Grid { side: output, step: 2, reach: [0; 2] };
                let grads = match self.form {
                    Form::Dense => self.as_points(signal, grid, bands, outputs.clone(), transforms::from_outputs),
                    _ => self.as_points(signal, grid, bands, outputs.clone(), strided::from_outputs),
                };
                for point in 0..self.form.points() {
                    let left = self.form.at_point(&tiles, count, inputs.len(), point).transposed();
                    let right = self.form.at_point(&grads, count, outputs.len(), point);
                    let mut sums = MatrixMut::new(&mut sums, inputs.len(), self.form.pitch(outputs.len()));
                    gemm::multiply_here(sums.cols(columns_of(point, outputs.len())), Write::Add, 1.0, left, right);
                }
            }
            let are_finite = match self.form {
                Form::Dense => write_taps(self.form, &sums, grad, transforms::to_taps),
                _ => write_taps(self.form, &sums, grad, strided::to_taps),
            };
            is_finite.fetch_and(are_finite, Relaxed);
        });
        is_finite.into_inner()
    }

    /// The tasks that one part of the weight's gradient makes.
    pub(super) fn weight_grad_tasks(&self) -> usize {
        self.groups * self.input.channels.div_ceil(INPUTS) * self.output.channels.div_ceil(OUTPUTS)
    }

    fn tiles_across(&self) -> usize {
        self.output.width.div_ceil(self.form.side())
    }

    fn band_rows(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        even_ranges(self.output.height.div_ceil(self.form.side()), (TILES / self.tiles_across()).max(1))
    }

    fn bands(&self, group: usize) -> impl Iterator<Item = Band> {
        let slabs = (group..self.images * self.groups).step_by(self.groups);
        slabs.flat_map(|slab| self.band_rows().map(move |rows| Band { slab, rows }))
    }

    /// Small images go through a product together.
    fn bands_at_once(&self) -> usize {
        (TILES / (self.tiles_across() * self.output.height.div_ceil(self.form.side()))).max(1)
    }

    fn count_tiles(&self, bands: &[Band]) -> usize {
        bands.iter().map(|band| band.rows.len() * self.tiles_across()).sum()
    }

    fn cut<'o>(&self, out: &'o mut [f32]) -> Vec<Piece<'o>> {
        let Side { channels, height, width } = self.output;
        let side = self.form.side();
        let band_height = side * self.band_rows().next().map_or(1, |rows| rows.len());
        let (mut full, mut growing) = (Vec::new(), BTreeMap::new());
        for (slab, out) in out.chunks_mut(channels * height * width).enumerate() {
            let tiles = MatrixMut::new(out, channels, height * width).tiles([OUTPUTS, band_height * width]);
            for ([outputs, pixels], place) in tiles {
                let key @ (group, _) = (slab % self.groups, outputs.start);
                let piece =
                    growing.entry(key).or_insert(Piece { group, outputs, bands: Vec::new(), places: Vec::new() });
                piece.bands.push(Band { slab, rows: pixels.start / width / side..(pixels.end / width).div_ceil(side) });
                piece.places.push(place);
                if piece.bands.len() == self.bands_at_once() {
                    full.extend(growing.remove(&key));
                }
            }
        }
        full.into_iter().chain(growing.into_values()).collect()
    }

    /// Gives each input channel a row of points.
    fn transform_weights<const TAPS: usize, const POINTS: usize>(
        &self,
        weight: Floats,
        target: &mut [f32],
        transform: impl Fn([Channels; TAPS]) -> [Channels; POINTS] + Copy + Sync,
    ) {
        let (inputs, outputs, area) = (self.input.channels, self.output.channels, TAPS * TAPS);
        let [input_stride, output_stride] =
            if self.is_transposed { [area * outputs, area] } else { [area, area * inputs] };
        let (pitch, chunks) = (self.form.pitch(outputs), outputs.div_ceil(LANES));
        parallel::for_each(target.len(), target.chunks_mut(16 * pitch).enumerate(), |(task, rows)| {
            let mut taps = Scratch::<f32>::new(area * chunks * LANES);
            for (row, points) in (16 * task..).zip(rows.chunks_mut(pitch)) {
                let own = weight.skip(row / inputs * inputs * outputs * area + row % inputs * input_stride);
                let mut staged = MatrixMut::new(&mut taps, area, chunks * LANES);
                Matrix::strided(own, [area, outputs], [1, output_stride]).convert_to(staged.cols(0..outputs));
                let (taps, points) = (taps.as_chunks().0, points.as_chunks_mut().0);
                vectorised(
                    #[inline(always)]
                    || {
                        for chunk in 0..chunks {
                            let read = |tap| {
                                taps[if self.is_transposed { TAPS * TAPS - 1 - tap } else { tap } * chunks + chunk]
                            };
                            both_ways(transform, read, |point, it| points[point * chunks + chunk] = it);
                        }
                    },
                );
            }
        });
    }

    fn inputs_as_points(&self, x: Floats, bands: &[Band], channels: Range<usize>) -> Scratch<f32> {
        let grid = Grid { side: self.input, step: 2, reach: self.reach };
        match self.form {
            Form::Dense => self.as_points(x, grid, bands, channels, transforms::from_inputs),
            Form::Halving => self.as_points(x, Grid { step: 4, ..grid }, bands, channels, strided::from_inputs),
            Form::Doubling => self.as_points(x, grid, bands, channels, strided::from_signal),
        }
    }

    /// Gives each tile of the bands a row of points, from its `N` x `N` pixels.
    fn as_points<const N: usize, const POINTS: usize>(
        &self,
        images: Floats,
        Grid { side, step, reach }: Grid,
        bands: &[Band],
        channels: Range<usize>,
        transform: impl Fn([Channels; N]) -> [Channels; POINTS] + Copy,
    ) -> Scratch<f32> {
        let (pitch, chunks) = (self.form.pitch(channels.len()), channels.len().div_ceil(LANES));
        let (mut points, area) = (Scratch::new(self.count_tiles(bands) * pitch), side.height * side.width);
        let mut tiles = points.chunks_mut(pitch);
        for band in bands {
            let clamped = |row: usize| row.saturating_add_signed(-reach[0]).min(side.height);
            let rows = clamped(step * band.rows.start)..clamped(step * (band.rows.end - 1) + N);
            let planes = Matrix::new(images.skip(band.slab * side.channels * area), side.channels, area);
            let source = planes.rows(channels.clone()).cols(rows.start * side.width..rows.end * side.width);
            // The pixel after the last stands for all padding.
            let padding = rows.len() * side.width;
            let mut pixels = Scratch::<f32>::new((padding + 1) * chunks * LANES);
            let mut staged = MatrixMut::new(&mut pixels, padding + 1, chunks * LANES);
            source.transposed().convert_to(staged.rows(0..padding).cols(0..channels.len()));
            staged.row(padding).fill(0.0);
            let pixel = |row: usize, col: usize| {
                let [row, col] = [row.wrapping_add_signed(-reach[0]), col.wrapping_add_signed(-reach[1])];
                if rows.contains(&row) && col < side.width { (row - rows.start) * side.width + col } else { padding }
            };
            let pixels: &[Chunk] = pixels.as_chunks().0;
            let corners =
                band.rows.clone().flat_map(|row| (0..self.tiles_across()).map(move |col| [step * row, step * col]));
            vectorised(
                #[inline(always)]
                || {
                    for ([top, left], tile) in corners.zip(&mut tiles) {
                        let (mut starts, tile) = ([0; MOST_POINTS], tile.as_chunks_mut().0);
                        (0..N * N).for_each(|at| starts[at] = pixel(top + at / N, left + at % N) * chunks);
                        for chunk in 0..chunks {
                            both_ways(
                                transform,
                                |at| pixels[starts[at] + chunk],
                                |at, it| tile[at * chunks + chunk] = it,
                            );
                        }
                    }
                },
            );
        }
        points
    }
}

fn columns_of(point: usize, channels: usize) -> Range<usize> {
    let first = point * channels.next_multiple_of(LANES);
    first..first + channels
}

/// `out` has a row for each channel, of one band, and `bias` may be empty. Returns whether they are finite.
fn write_outputs<const POINTS: usize, const SIDE: usize>(
    form: Form,
    sums: &[f32],
    bias: &[f32],
    width: usize,
    out: MatrixMut<f32>,
    transform: impl Fn([Channels; POINTS]) -> [Channels; SIDE] + Copy,
) -> bool {
    let [channels, count] = out.shape();
    let chunks = channels.div_ceil(LANES);
    // The pixel after the last takes what is outside the image.
    let (mut staged, mut start) = (Scratch::<f32>::new((count + 1) * chunks * LANES), [0.0; OUTPUTS]);
    start[..bias.len()].copy_from_slice(bias);
    let (pixels, start) = (staged.as_chunks_mut().0, start.as_chunks().0);
    let corners =
        (0..count / width).step_by(SIDE).flat_map(|top| (0..width).step_by(SIDE).map(move |left| [top, left]));
    vectorised(
        #[inline(always)]
        || {
            for ([top, left], tile) in corners.zip(sums.chunks(form.pitch(channels))) {
                let pixel = |row: usize, col: usize| if col < width { count.min(row * width + col) } else { count };
                let (mut starts, tile) = ([0; 16], tile.as_chunks().0);
                (0..SIDE * SIDE).for_each(|at| starts[at] = pixel(top + at / SIDE, left + at % SIDE));
                for chunk in 0..chunks {
                    let write =
                        |at: usize, it| pixels[starts[at] * chunks + chunk] = (Channels(it) + Channels(start[chunk])).0;
                    both_ways(transform, |point| tile[point * chunks + chunk], write);
                }
            }
        },
    );
    deliver(&staged, out)
}

/// `grad` has a row for each output channel, and `sums` one for each input channel. Returns whether they are finite.
fn write_taps<const POINTS: usize, const TAPS: usize>(
    form: Form,
    sums: &[f32],
    grad: MatrixMut<f32>,
    transform: impl Fn([Channels; POINTS]) -> [Channels; TAPS] + Copy,
) -> bool {
    let [channels, count] = grad.shape();
    let chunks = channels.div_ceil(LANES);
    let mut staged = Scratch::<f32>::new(count * chunks * LANES);
    vectorised(
        #[inline(always)]
        || {
            for (taps, points) in staged.chunks_mut(form.taps() * chunks * LANES).zip(sums.chunks(form.pitch(channels)))
            {
                let (taps, points) = (taps.as_chunks_mut().0, points.as_chunks().0);
                for chunk in 0..chunks {
                    let write = |tap: usize, it| taps[tap * chunks + chunk] = it;
                    both_ways(transform, |point| points[point * chunks + chunk], write);
                }
            }
        },
    );
    deliver(&staged, grad)
}

/// Transposes rows of whole chunks into `target`, and returns whether they are finite.
fn deliver(staged: &[f32], mut target: MatrixMut<f32>) -> bool {
    let [channels, count] = target.shape();
    Matrix::new(staged, count, channels.next_multiple_of(LANES))
        .cols(0..channels)
        .transposed()
        .copy_to(target.cols(0..count));
    vectorised(
        #[inline(always)]
        || {
            let mut all = true;
            for row in 0..channels {
                all &= target.row(row).iter().fold(true, |all, value| all & value.is_finite());
            }
            all
        },
    )
}
