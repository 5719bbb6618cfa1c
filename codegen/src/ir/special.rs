//! The special functions that libm lacks, by slow and plain means. The kernels' own are tested against these.

/// By bisection. The tail goes by `erfc`, which keeps its digits there.
pub fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 || y.is_nan() {
        return y / (1.0 - size).sqrt();
    }
    let is_below = |x: f64| if size < 0.5 { libm::erf(x) < size } else { libm::erfc(x) > 1.0 - size };
    let (mut low, mut high) = (0.5 * size, 7.0 * size);
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        (low, high) = if is_below(middle) { (middle, high) } else { (low, middle) };
    }
    high.copysign(y)
}

/// By its series, with an integral for all that follows the first terms. Far below zero it gives up, with a NaN.
pub fn polygamma(x: f64, order: f64) -> f64 {
    let (order, terms) = (order.floor(), (200.0 - x).clamp(0.0, 2000.0).ceil());
    let (power, rest) = (order + 1.0, x + terms);
    if order < 0.0 || rest < 199.0 {
        return f64::NAN;
    }
    let first: f64 = (0..terms as u32).rev().map(|term| (x + f64::from(term)).powf(-power)).sum();
    let integral = if order == 0.0 { -rest.ln() } else { rest.powf(-order) / order };
    let ends = 0.5 + power / (12.0 * rest) * (1.0 - (power + 1.0) * (power + 2.0) / (60.0 * rest * rest));
    (-1.0_f64).powf(power) * libm::tgamma(power) * (first + integral + ends * rest.powf(-power))
}
