//! Counter-based random numbers: each element is a function of a key and its position, so any thread, device or replay
//! draws the same one.
//!
//! Element `i` is `mix(key + i * GAMMA)` in wrapping 64-bit arithmetic, which is the SplitMix64 generator.

use crate::isa::{Float, Task};
use crate::math::Real;

/// 2^64 over the golden ratio, made odd.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn mix(z: u64) -> u64 {
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Names one stream of random numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The stream of the random call at `position` in one microbatch of one step.
    pub fn new(seed: u64, step: u64, microbatch: u64, position: u64) -> Self {
        [seed, step, microbatch, position].into_iter().fold(Self(0), Self::absorb)
    }

    /// The stream of the `n`-th independent draw of one call.
    #[must_use]
    pub fn fork(self, n: u32) -> Self {
        self.absorb(n.into())
    }

    /// The stream of a formula's `n`-th `uniform()`, of which the first has the call's own.
    #[must_use]
    pub fn of_draw(self, n: u32) -> Self {
        if n == 0 { self } else { self.fork(n) }
    }

    /// The key as a number.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`Key::bits`].
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// All 64 bits of element `index`.
    #[inline(always)]
    pub fn element(self, index: u64) -> u64 {
        mix(self.skipping(index).0)
    }

    /// The same stream without its first elements.
    #[inline(always)]
    #[must_use]
    pub fn skipping(self, count: u64) -> Self {
        Self(self.0.wrapping_add(count.wrapping_mul(GAMMA)))
    }

    fn absorb(self, word: u64) -> Self {
        Self(mix(mix(self.0.wrapping_add(GAMMA)) ^ word))
    }
}

/// Sets `out[i]` to element `first + i * step` of the stream, uniform in [0, 1): its top 24 bits, in either precision.
pub fn fill_uniform<F: Float>(key: Key, first: u64, step: u64, out: &mut [F]) {
    F::dispatch(Fill::<F, false> { key, first, step, out });
}

/// As [`fill_uniform`], with standard normal values: the Box-Muller transform of an element's top two 24-bit fields.
pub fn fill_normal<F: Float>(key: Key, first: u64, step: u64, out: &mut [F]) {
    F::dispatch(Fill::<F, true> { key, first, step, out });
}

struct Fill<'a, F, const NORMAL: bool> {
    key: Key,
    first: u64,
    step: u64,
    out: &'a mut [F],
}

impl<F: Float, const NORMAL: bool> Task<F> for Fill<'_, F, NORMAL> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let mut counter = self.key.0.wrapping_add(self.first.wrapping_mul(GAMMA));
        let stride = self.step.wrapping_mul(GAMMA);
        for out in self.out {
            let bits = mix(counter);
            counter = counter.wrapping_add(stride);
            let uniform = T::new(top_fraction(bits).into());
            *out = if NORMAL {
                let radius = (T::of(-2.0) * (T::of(1.0) - uniform).log()).sqrt();
                (radius * (T::of(std::f64::consts::TAU) * T::new(top_fraction(bits << 24).into())).cos()).raw()
            } else {
                uniform.raw()
            };
        }
    }
}

#[inline(always)]
fn top_fraction(bits: u64) -> f32 {
    (bits >> 40) as i32 as f32 / (1 << 24) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNT: usize = 1 << 18;

    fn draw<F: Float>(fill: fn(Key, u64, u64, &mut [F]), key: Key) -> Vec<f64> {
        let mut values = vec![F::ZERO; COUNT];
        fill(key, 0, 1, &mut values);
        values.into_iter().map(Into::into).collect()
    }

    /// Asserts that terms of the given variance have the given mean, to four standard errors.
    fn assert_mean(terms: impl Iterator<Item = f64>, mean: f64, variance: f64) {
        let found = terms.sum::<f64>() / COUNT as f64;
        assert!((found - mean).abs() < 4.0 * (variance / COUNT as f64).sqrt(), "{found} is not {mean}");
    }

    #[test]
    fn an_element_depends_on_its_position_alone() {
        let key = Key::new(1, 2, 3, 4);
        let all = draw::<f32>(fill_uniform, key);
        assert_eq!(all, draw::<f64>(fill_uniform, key));
        assert_eq!(all[9], (key.element(9) >> 40) as f64 / f64::from(1 << 24));
        let mut some = [0.0; 100];
        fill_uniform(key, 5, 7, &mut some);
        assert!(some.iter().eq(all[5..].iter().step_by(7).take(100)));
    }

    #[test]
    fn uniform_values_fill_the_unit_interval_evenly() {
        let mut bins = [0.0; 256];
        draw::<f32>(fill_uniform, Key::new(0, 0, 0, 0)).iter().for_each(|value| bins[(value * 256.0) as usize] += 1.0);
        let expected = COUNT as f64 / 256.0;
        let chi_square: f64 = bins.iter().map(|count| (count - expected).powi(2) / expected).sum();
        assert!((170.0..350.0).contains(&chi_square), "{chi_square}");
    }

    #[test]
    fn neighbouring_streams_and_elements_are_uncorrelated() {
        let key = Key::new(0, 0, 0, 0);
        let near = [Key::new(1, 0, 0, 0), Key::new(0, 1, 0, 0), Key::new(0, 0, 1, 0), Key::new(0, 0, 0, 1)];
        let keys = [key, key.fork(0), key.fork(1)].into_iter().chain(near);
        let streams: Vec<_> = keys.map(|key| draw::<f32>(fill_uniform, key)).collect();
        for (index, stream) in streams.iter().enumerate() {
            for other in streams[..index].iter().map(Vec::as_slice).chain([&stream[1..]]) {
                assert_mean(stream.iter().zip(other).map(|(a, b)| (a - 0.5) * (b - 0.5)), 0.0, 1.0 / 144.0);
            }
        }
    }

    #[test]
    fn normal_values_have_the_first_four_moments() {
        let values = draw::<f32>(fill_normal, Key::new(7, 0, 0, 0));
        for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
            assert_mean(values.iter().map(|value| value.powi(power)), mean, variance);
        }
    }
}
