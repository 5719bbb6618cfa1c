//! Compares the arguments of a hand-written launch, which are whole words, with the kernel's parameters.

use std::ops::Range;

use crate::{Error, Result};

const WORD: usize = size_of::<u64>();

/// The bytes that each parameter takes, in order.
pub(super) struct Parameters(pub(super) Vec<Range<usize>>);

impl Parameters {
    /// How many bytes of `words` the kernel takes, if they give each parameter a value that it can hold.
    pub(super) fn check(&self, kernel: &str, words: &[u64]) -> Result<usize> {
        let refused = |why: String| Err(Error::Device(format!("the launch of `{kernel}` does not fit it: {why}")));
        for (bytes, number) in self.0.iter().zip(1..) {
            let (word, used_bits) = (words.get(bytes.end / WORD).copied().unwrap_or(0), bytes.end % WORD * 8);
            // An `int` reads the low half of its word, which is right only for a small integer.
            let is_cut = used_bits != 0 && !matches!(word.cast_signed() >> (used_bits - 1), 0 | -1);
            if is_cut || bytes.start % WORD != 0 {
                return refused(format!(
                    "parameter {number} has {} bytes, where an argument is a pointer, an `i64` or a `double`",
                    bytes.len()
                ));
            }
        }
        let size = self.0.last().map_or(0, |bytes| bytes.end);
        match size.div_ceil(WORD) {
            taken if taken == words.len() => Ok(size),
            taken => refused(format!("its parameters take {taken} words of 8 bytes, but {} were given", words.len())),
        }
    }
}
