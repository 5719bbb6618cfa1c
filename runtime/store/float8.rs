//! Eight-bit floats, all of whose values bf16 holds exactly. No one crate has all five kinds.

use safetensors::Dtype;

use crate::bf16;

/// The value of each byte, if the dtype is such a float.
pub(super) fn values(dtype: Dtype) -> Option<[bf16; 256]> {
    let value: fn(u8) -> f64 = match dtype {
        Dtype::F8_E4M3 => |byte| if byte & 0x7f == 0x7f { f64::NAN } else { finite(byte, 3, 7) },
        // It is the upper half of an f16.
        Dtype::F8_E5M2 => |byte| crate::f16::from_bits(u16::from(byte) << 8).into(),
        Dtype::F8_E4M3FNUZ => |byte| if byte == 0x80 { f64::NAN } else { finite(byte, 3, 8) },
        Dtype::F8_E5M2FNUZ => |byte| if byte == 0x80 { f64::NAN } else { finite(byte, 2, 16) },
        Dtype::F8_E8M0 => |byte| if byte == 0xff { f64::NAN } else { 2.0_f64.powi(i32::from(byte) - 127) },
        _ => return None,
    };
    Some(std::array::from_fn(|byte| bf16::from_f64(value(byte as u8))))
}

fn finite(byte: u8, fraction_bits: i32, bias: i32) -> f64 {
    let (exponent, fraction) = (i32::from(byte & 0x7f) >> fraction_bits, i32::from(byte) % (1 << fraction_bits));
    let significand = if exponent == 0 { fraction } else { fraction + (1 << fraction_bits) };
    let size = f64::from(significand) * 2.0_f64.powi(exponent.max(1) - bias - fraction_bits);
    if byte < 0x80 { size } else { -size }
}

/// Turns the bytes in the second half of `bytes` into bf16s that fill it.
pub(super) fn widen(bytes: &mut [u8], values: &[bf16; 256]) {
    let count = bytes.len() / 2;
    for element in 0..count {
        let wide = values[usize::from(bytes[count + element])].to_le_bytes();
        bytes[2 * element..][..2].copy_from_slice(&wide);
    }
}
