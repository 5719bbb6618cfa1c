//! The error bounds of the `f32` functions, against `f64`, on every instruction set of this processor.

use super::{F64, Number, Real, Whole};
use crate::isa::{Isa, Task};
use crate::random::Key;

trait Function {
    fn apply<T: Real>(a: T, b: T) -> T;
}

struct Map<'a, F>(&'a [f32], &'a [f32], F);

impl<F: Function> Task<f32> for Map<'_, F> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn run<T: Real<Raw = f32>>(self) -> Vec<f32> {
        let mut out = vec![0.0; self.0.len()];
        for ((out, &a), &b) in out.iter_mut().zip(self.0).zip(self.1) {
            *out = F::apply(T::new(a), T::new(b)).raw();
        }
        out
    }
}

fn edges() -> Vec<f32> {
    let plain = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 10.0, 88.7, 89.4, 103.9, 127.9, 128.0, 149.0, 8_388_607.5];
    let limits = [1e-45, f32::MIN_POSITIVE, 16_777_215.0, f32::MAX, f32::INFINITY, f32::NAN];
    // The last is the float that lies nearest to a multiple of pi / 2.
    let turns = [std::f32::consts::FRAC_PI_2, std::f32::consts::PI, 252.898_21, 16_367_173.0 * 2f32.powi(72)];
    let centres = plain.into_iter().chain(limits).chain(turns);
    centres.flat_map(|x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]).collect()
}

/// All pairs of edges, a stride through all bit patterns, and many moderate values, where the results are not trivial.
fn arguments() -> (Vec<f32>, Vec<f32>) {
    let (edges, key) = (edges(), Key::new(0, 0, 0, 0));
    let any = |index: u32| f32::from_bits(key.element(index.into()) as u32);
    let moderate = |index: u32| f32::from_bits((any(index).to_bits() & 0x87ff_ffff) + (119 << 23));
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let strided = (0..=u32::MAX).step_by(16_411).map(|bits| (f32::from_bits(bits), any(bits)));
    let usual = (0..200_000).map(|index| (moderate(2 * index), moderate(2 * index + 1)));
    let whole = (0..20_000).map(|index| (moderate(index), moderate(!index).round()));
    pairs.chain(strided).chain(usual).chain(whole).unzip()
}

/// The error in units of the last place. NaN, infinity and the sign of zero must be just so.
fn ulps(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if found.to_bits() == rounded.to_bits() || (found.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    if !found.is_finite() || !rounded.is_finite() || exact == 0.0 {
        return f64::INFINITY;
    }
    (f64::from(found) - exact).abs() / f64::from(rounded.abs() - rounded.abs().next_down())
}

fn assert_within<F: Function + Copy>(function: F, bound: f64) {
    let (a, b) = arguments();
    let exact: Vec<_> = a.iter().zip(&b).map(|(&a, &b)| F::apply(F64::new(a.into()), F64::new(b.into()))).collect();
    for isa in Isa::available() {
        let found = isa.run(Map(&a, &b, function));
        let errors = found.iter().zip(&exact).map(|(&found, exact)| ulps(found, exact.raw()));
        let (at, worst) = errors.enumerate().max_by(|x, y| x.1.total_cmp(&y.1)).unwrap();
        let (a, b, found, exact) = (a[at], b[at], found[at], exact[at].raw());
        assert!(worst <= bound, "{}: ({a:e}, {b:e}) gave {found:e} for {exact:e}, {worst:.2} ulp off", isa.name());
    }
}

macro_rules! bounds {
    ($($name:ident($($b:ident)?) <= $bound:literal;)*) => {
        $(#[test]
        fn $name() {
            #[derive(Clone, Copy)]
            struct Tested;
            impl Function for Tested {
                #[inline(always)]
                fn apply<T: Real>(a: T, _b: T) -> T {
                    $(let $b = _b;)?
                    a.$name($($b)?)
                }
            }
            assert_within(Tested, $bound);
        })*
    };
}

bounds! {
    floor() <= 0.0;
    ceil() <= 0.0;
    round() <= 0.0;
    trunc() <= 0.0;
    remainder(b) <= 0.0;
    sqrt() <= 0.0;
    rsqrt() <= 2.0;
    hypot(b) <= 1.0;
    pow(b) <= 1.0;
    exp() <= 2.0;
    exp2() <= 2.0;
    expm1() <= 2.0;
    log() <= 2.0;
    log2() <= 3.0;
    log10() <= 3.0;
    log1p() <= 2.0;
    sigmoid() <= 3.0;
    erf() <= 3.0;
    erfc() <= 6.0;
    sin() <= 3.0;
    cos() <= 3.0;
    tan() <= 5.0;
    asin() <= 3.0;
    acos() <= 2.0;
    atan() <= 2.0;
    atan2(b) <= 3.0;
    sinh() <= 3.0;
    cosh() <= 2.0;
    tanh() <= 3.0;
    asinh() <= 3.0;
    acosh() <= 3.0;
    atanh() <= 3.0;
}

#[test]
fn familiar_values_are_exact() {
    struct Familiar;
    impl Task<f32> for Familiar {
        type Output = [(f32, f32); 12];

        fn run<T: Real<Raw = f32>>(self) -> Self::Output {
            let zero = T::of(0.0);
            let pairs = [
                (zero.exp(), 1.0),
                (zero.cos(), 1.0),
                (zero.cosh(), 1.0),
                (zero.erfc(), 1.0),
                (zero.sigmoid(), 0.5),
                (T::of(std::f64::consts::FRAC_PI_2).sin(), 1.0),
                (T::of(20.0).tanh(), 1.0),
                (T::of(5.0).erf(), 1.0),
                (T::of(-3.0).pow(T::of(5.0)), -243.0),
                (T::of(10.0).exp2(), 1024.0),
                (T::of(1024.0).log2(), 10.0),
                (T::of(1000.0).log10(), 3.0),
            ];
            pairs.map(|(found, expected)| (found.raw(), expected))
        }
    }
    for isa in Isa::available() {
        for (index, (found, expected)) in isa.run(Familiar).into_iter().enumerate() {
            assert_eq!(found, expected, "value {index} on {}", isa.name());
        }
    }
}

#[test]
fn nan_wins_a_comparison_and_has_no_sign() {
    let (nan, one) = (F64::of(f64::NAN), F64::of(1.0));
    assert!([nan.maximum(one), one.maximum(nan), nan.minimum(one), one.minimum(nan)].iter().all(|x| x.isnan()));
    assert_eq!([nan.sign(), (-one - one).sign()], [F64::of(0.0), -one]);
}

#[test]
fn integers_wrap_and_never_panic() {
    let [min, minus_one, zero, two, minus_seven] = [i64::MIN, -1, 0, 2, -7].map(Whole::new);
    assert_eq!([min / minus_one, -min, min.abs()], [min; 3]);
    assert_eq!([two / zero, two.remainder(zero), min.remainder(minus_one), min * two], [zero; 4]);
    assert_eq!(
        [minus_seven / two, minus_seven.remainder(two), two.remainder(minus_seven)],
        [-3, 1, -5].map(Whole::new)
    );
}
