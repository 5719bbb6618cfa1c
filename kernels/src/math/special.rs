//! The inverse error function, and the derivatives of the logarithm of the gamma function. An `f32` uses these too.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// `B(2j) / (2j)!` for `j` from 1, with `B` the Bernoulli numbers.
const BERNOULLI: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30_240.0,
    -1.0 / 1_209_600.0,
    1.0 / 47_900_160.0,
    -691.0 / 1_307_674_368_000.0,
    1.0 / 74_724_249_600.0,
];

/// Winitzki's estimate has three digits, and each of Halley's steps trebles them.
pub fn erfinv(y: f64) -> f64 {
    const SHAPE: f64 = 0.147;
    let size = y.abs();
    if size >= 1.0 {
        return y / (1.0 - size).sqrt();
    }
    let log = ((1.0 - size) * (1.0 + size)).ln();
    let shift = 2.0 / (PI * SHAPE) + 0.5 * log;
    let mut x = if size < 0.01 { size / FRAC_2_SQRT_PI } else { ((shift * shift - log / SHAPE).sqrt() - shift).sqrt() };
    for _ in 0..3 {
        let excess = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess);
    }
    x.copysign(y)
}

pub fn digamma(x: f64) -> f64 {
    polygamma(x, 0.0)
}

/// The order is rounded down. At a pole where the sign changes it is NaN, but at zero the zero's own sign decides.
pub fn polygamma(x: f64, order: f64) -> f64 {
    // Past this, the factorial overflows.
    if !(0.0..171.0).contains(&order) {
        return f64::NAN;
    }
    let power = order as i32 + 1;
    let (sign, fraction) = (if power % 2 == 0 { 1.0 } else { -1.0 }, x - x.floor());
    let sum = if x > -1.0 {
        inverse_powers(x, power)
    } else if fraction == 0.0 && sign < 0.0 {
        f64::NAN
    } else {
        // The negative terms are the difference of two series.
        inverse_powers(fraction, power)
            + sign * (inverse_powers(1.0 - fraction, power) - inverse_powers(1.0 - x, power))
    };
    sign * (1..power).map(f64::from).product::<f64>() * sum
}

/// The sum of `(x + k)^-power` over all `k` from 0, by Euler and Maclaurin's formula. At power 1, its finite part.
fn inverse_powers(x: f64, power: i32) -> f64 {
    const TERMS: u8 = 12;
    let (rest, exponent) = (x + f64::from(TERMS), f64::from(power));
    let mut sum = if power == 1 { -rest.ln() } else { rest.recip().powi(power - 1) / (exponent - 1.0) };
    let mut derivative = rest.recip().powi(power);
    sum += 0.5 * derivative;
    derivative *= exponent / rest;
    for (step, coefficient) in (1_u8..).step_by(2).map(f64::from).zip(BERNOULLI) {
        sum += coefficient * derivative;
        derivative *= (exponent + step) * (exponent + step + 1.0) / (rest * rest);
    }
    (1..TERMS).rev().fold(sum, |sum, term| sum + (x + f64::from(term)).recip().powi(power)) + x.recip().powi(power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: f64, exact: f64) {
        assert!((found - exact).abs() <= 1e-13 * exact.abs(), "{found} for {exact}");
    }

    #[test]
    fn erfinv_undoes_erf_up_to_both_ends() {
        for size in [1e-300, 1e-9, 0.009, 0.011, 0.3, 0.49] {
            assert_near(libm::erf(erfinv(-size)), -size);
        }
        for tail in [0.5, 0.125, 2.0_f64.powi(-20), 2.0_f64.powi(-53)] {
            assert_near(libm::erfc(erfinv(1.0 - tail)), tail);
        }
        assert_eq!([erfinv(1.0), erfinv(-1.0), erfinv(0.0)], [f64::INFINITY, f64::NEG_INFINITY, 0.0]);
        assert!(erfinv(1.5).is_nan() && erfinv(f64::NAN).is_nan());
    }

    #[test]
    fn polygamma_has_its_known_values_and_steps() {
        assert_near(digamma(1.0), -std::f64::consts::EULER_GAMMA);
        assert_near(polygamma(1.0, 1.0), PI * PI / 6.0);
        assert_near(polygamma(0.5, 3.0), PI.powi(4));
        for x in [-1e9 - 0.25, -7.125, -1.25, -0.25] {
            assert_near(polygamma(x, 1.0) + polygamma(1.0 - x, 1.0), (PI / (PI * (x % 1.0)).sin()).powi(2));
            assert_near(digamma(1.0 - x) - digamma(x), PI / (PI * (x % 1.0)).tan());
        }
        assert_eq!([0.0, -0.0, f64::INFINITY].map(digamma), [f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY]);
        assert!(digamma(-2.0).is_nan() && digamma(f64::NEG_INFINITY).is_nan() && polygamma(1.0, -1.0).is_nan());
        assert_eq!(polygamma(-2.0, 1.0), f64::INFINITY);
    }
}
