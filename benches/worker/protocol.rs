//! What the Rust contenders share: how they are spoken to, and the values that they work on.
//!
//! Each line of input is `name:sizes[:variant] [setting]`, and each line of output is the JSON for one timed run of it.

use std::time::Instant;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// One run, given the line's setting.
pub type Case<T> = Box<dyn FnMut(&str) -> Result<T>>;

/// Serves cases that `prepare` makes from a name, sizes and a variant. `report` gives JSON fields for a run's result.
pub fn serve<T>(prepare: fn(&str, &[usize], &str) -> Result<Case<T>>, report: fn(T) -> Result<String>) -> Result<()> {
    let mut current: Option<(String, Case<T>)> = None;
    for line in std::io::stdin().lines() {
        let line = line?;
        let (work, setting) = line.split_once(' ').unwrap_or((&line, ""));
        let mut case = match current.take() {
            Some((last, case)) if last == work => case,
            other => {
                drop(other);
                let mut parts = work.split(':');
                let [name, sizes, variant] = std::array::from_fn(|_| parts.next().unwrap_or(""));
                prepare(name, &sizes.split('x').map(str::parse).collect::<std::result::Result<Vec<_>, _>>()?, variant)?
            }
        };
        let start = Instant::now();
        let result = case(setting)?;
        println!("{{\"seconds\": {}, {}}}", start.elapsed().as_secs_f64(), report(result)?);
        current = Some((work.to_owned(), case));
    }
    Ok(())
}

/// Sixteen scrambled bits, which the Python side can make too.
fn scramble(index: usize, salt: u32) -> u32 {
    (index as u32).wrapping_mul((index as u32).wrapping_add(salt)).wrapping_mul(0x1e37_79b1) >> 16
}

/// Values within `amplitude` of `center`.
pub fn noise(shape: &[usize], salt: u32, amplitude: f32, center: f32) -> Vec<f32> {
    let value = |index| (scramble(index, salt) as f32 / 32768.0 - 1.0) * amplitude + center;
    (0..shape.iter().product()).map(value).collect()
}

pub fn classes(count: usize, salt: u32, limit: usize) -> Vec<i64> {
    (0..count).map(|index| i64::from(scramble(index, salt)) % limit as i64).collect()
}

pub fn sizes<const N: usize>(sizes: &[usize]) -> Result<[usize; N]> {
    Ok(sizes.try_into().map_err(|_| format!("expected {N} sizes, not {sizes:?}"))?)
}
