//! Bilinear blends of the four pixels around each of some points, and their two gradients.
//!
//! A point is a position across and one down, in pixels. What is outside a plane counts as zero.

use std::mem::take;

use crate::gemm::{MatrixMut, ranges};
use crate::isa::{Float, vectorised};
use crate::math::select;
use crate::parallel;

/// The points whose corners are found together, and then serve every channel.
const TILE: usize = 512;
/// The channels of one task that adds to them.
const CHANNELS: usize = 16;

/// The sizes of one image: its planes are `[channels, height, width]`, and its samples `[channels, points]`.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The number of planes.
    pub channels: usize,
    /// The rows of a plane, of which there is at least one.
    pub height: usize,
    /// Its columns, likewise.
    pub width: usize,
    /// The number of points.
    pub points: usize,
}

/// For each point of a tile, its two upper corners and its two lower ones. Each pair is one access to a plane.
type Corners<F> = [[[F; 2]; TILE]; 2];

/// Some points, laid out so that all but the accesses to a plane is vector work.
struct Tile<'a, F> {
    sampling: &'a Sampling,
    /// Where the first corner is, if all four are in the plane, and otherwise 0.
    firsts: Vec<usize>,
    /// How far past that corner each point is.
    across: [F; TILE],
    down: [F; TILE],
    /// The other points, with where each corner is, unless it is outside.
    others: Vec<(usize, [Option<usize>; 4])>,
}

impl<'a, F: Float> Tile<'a, F> {
    #[inline(always)]
    fn new(sampling: &'a Sampling, points: &[F]) -> Self {
        /// A whole number that is added to this shows in its low bits.
        const SHIFT: f64 = (1_u64 << 52) as f64;
        let (points, [height, width]) = (points.as_chunks().0, [sampling.height, sampling.width].map(|it| it as f64));
        // Every point that is far outside has the same corners. A NaN stays, and spoils the weights.
        let near = |at: F, size: f64| select(at.into() < -2.0, -2.0, select(at.into() > size, size, at.into()));
        let (mut firsts, mut across, mut down) = (vec![0; points.len()], [F::ZERO; TILE], [F::ZERO; TILE]);
        for (((&[x, y], first), across), down) in points.iter().zip(&mut firsts).zip(&mut across).zip(&mut down) {
            let (x, y) = (near(x, width), near(y, height));
            let (col, row) = (x.floor(), y.floor());
            let is_inner = (col >= 0.0) & (col < width - 1.0) & (row >= 0.0) & (row < height - 1.0);
            *first = select(is_inner, ((row * width + col + SHIFT).to_bits() ^ SHIFT.to_bits()) as usize, usize::MAX);
            (*across, *down) = (F::of(x - col), F::of(y - row));
        }
        let mut others = Vec::new();
        for (number, first) in firsts.iter_mut().enumerate().filter(|(_, first)| **first == usize::MAX) {
            let [col, row] =
                [near(points[number][0], width), near(points[number][1], height)].map(|at| at.floor() as isize);
            let place = |down: isize, across: isize| {
                let [row, col] = [(row + down) as usize, (col + across) as usize];
                (row < sampling.height && col < sampling.width).then(|| row * sampling.width + col)
            };
            others.push((number, [place(0, 0), place(0, 1), place(1, 0), place(1, 1)]));
            *first = 0;
        }
        firsts.truncate(if others.len() == points.len() { 0 } else { TILE });
        Self { sampling, firsts, across, down, others }
    }

    #[inline(always)]
    fn read(&self, plane: &[F], [upper, lower]: &mut Corners<F>) {
        let below = &plane[self.sampling.width..];
        for ((&first, upper), lower) in self.firsts.iter().zip(upper.iter_mut()).zip(lower.iter_mut()) {
            lower.copy_from_slice(&below[first..first + 2]);
            upper.copy_from_slice(&plane[first..first + 2]);
        }
        for &(number, [a, b, c, d]) in &self.others {
            let value = |place: Option<usize>| place.map_or(F::ZERO, |place| plane[place]);
            (upper[number], lower[number]) = ([value(a), value(b)], [value(c), value(d)]);
        }
    }

    #[inline(always)]
    fn add(&self, plane: &mut [F], [upper, lower]: &mut Corners<F>) {
        for &(number, places) in &self.others {
            let ([a, b], [c, d]) = (take(&mut upper[number]), take(&mut lower[number]));
            for (place, term) in places.into_iter().zip([a, b, c, d]) {
                place.into_iter().for_each(|place| plane[place] += term);
            }
        }
        for ((&first, upper), lower) in self.firsts.iter().zip(upper).zip(lower) {
            for (start, terms) in [(first, upper), (first + self.sampling.width, lower)] {
                let pair = &mut plane[start..start + 2];
                pair.copy_from_slice(&[pair[0] + terms[0], pair[1] + terms[1]]);
            }
        }
    }

    /// For each point, its corners, and how far across and down it is.
    #[inline(always)]
    fn with<'c>(&'c self, [upper, lower]: &'c Corners<F>) -> impl Iterator<Item = ([F; 4], F, F)> {
        let points = upper.iter().zip(lower).zip(&self.across).zip(&self.down);
        points.map(|(((&[a, b], &[c, d]), &across), &down)| ([a, b, c, d], across, down))
    }
}

impl Sampling {
    /// Writes the samples of each image.
    pub fn blend<F: Float>(&self, out: &mut [F], x: &[F], points: &[F]) {
        let (work, images) = (8 * out.len(), out.chunks_mut((self.channels * self.points).max(1)).enumerate());
        let tasks = images.flat_map(|(image, out)| {
            MatrixMut::new(out, self.channels, self.points).tiles([self.channels, TILE]).map(move |tile| (image, tile))
        });
        parallel::for_each(work, tasks, |(image, ([_, own], mut out))| {
            vectorised(
                #[inline(always)]
                || {
                    let tile = Tile::new(self, &points[2 * (image * self.points + own.start)..][..2 * own.len()]);
                    let mut corners = [[[F::ZERO; 2]; TILE]; 2];
                    for (channel, plane) in self.planes(x, image).enumerate() {
                        tile.read(plane, &mut corners);
                        for (out, ([a, b, c, d], across, down)) in out.row(channel).iter_mut().zip(tile.with(&corners))
                        {
                            *out = between(between(a, b, across), between(c, d, across), down);
                        }
                    }
                },
            );
        });
    }

    /// The transpose of [`Sampling::blend`]: shares each sample of `signal` among its corners.
    pub fn spread<F: Float>(&self, out: &mut [F], signal: &[F], points: &[F]) {
        let area = self.height * self.width;
        let tasks = out.chunks_mut((self.channels * area).max(1)).enumerate().flat_map(|(image, out)| {
            out.chunks_mut(CHANNELS * area).enumerate().map(move |(group, out)| (image, group * CHANNELS, out))
        });
        parallel::for_each(8 * signal.len(), tasks, |(image, first, out)| {
            out.fill(F::ZERO);
            vectorised(
                #[inline(always)]
                || {
                    let mut corners = [[[F::ZERO; 2]; TILE]; 2];
                    for own in ranges(self.points, TILE) {
                        let tile = Tile::new(self, &points[2 * (image * self.points + own.start)..][..2 * own.len()]);
                        for (plane, row) in out.chunks_mut(area).zip(image * self.channels + first..) {
                            let ([upper, lower], terms) = (&mut corners, &signal[row * self.points..][own.clone()]);
                            let shares = terms.iter().zip(&tile.across).zip(&tile.down);
                            for ((upper, lower), ((&term, &across), &down)) in upper.iter_mut().zip(lower).zip(shares) {
                                let [above, below] = shared(term, down);
                                (*upper, *lower) = (shared(above, across), shared(below, across));
                            }
                            tile.add(plane, &mut corners);
                        }
                    }
                },
            );
        });
    }

    /// Writes the gradient of the points, given that of the samples.
    pub fn slopes<F: Float>(&self, out: &mut [F], x: &[F], points: &[F], signal: &[F]) {
        let tasks = out.chunks_mut((2 * self.points).max(1)).enumerate().flat_map(|(image, out)| {
            out.chunks_mut(2 * TILE).enumerate().map(move |(tile, out)| (image, tile * TILE, out))
        });
        parallel::for_each(8 * signal.len(), tasks, |(image, first, out)| {
            out.fill(F::ZERO);
            vectorised(
                #[inline(always)]
                || {
                    let tile = Tile::new(self, &points[2 * (image * self.points + first)..][..out.len()]);
                    let (sums, mut corners) = (out.as_chunks_mut::<2>().0, [[[F::ZERO; 2]; TILE]; 2]);
                    for (plane, row) in self.planes(x, image).zip(image * self.channels..) {
                        tile.read(plane, &mut corners);
                        let terms = sums.iter_mut().zip(&signal[row * self.points + first..]);
                        for ((sum, &term), ([a, b, c, d], across, down)) in terms.zip(tile.with(&corners)) {
                            sum[0] += term * between(b - a, d - c, down);
                            sum[1] += term * between(c - a, d - b, across);
                        }
                    }
                },
            );
        });
    }

    fn planes<'a, F>(&self, x: &'a [F], image: usize) -> std::slice::Chunks<'a, F> {
        let area = self.height * self.width;
        x[image * self.channels * area..][..self.channels * area].chunks(area)
    }
}

#[inline(always)]
fn between<F: Float>(from: F, to: F, fraction: F) -> F {
    from * (F::ONE - fraction) + to * fraction
}

/// The transpose of [`between`].
#[inline(always)]
fn shared<F: Float>(term: F, fraction: F) -> [F; 2] {
    [term * (F::ONE - fraction), term * fraction]
}
