//! Whether a float holds all the digits of a number.

use std::fmt::LowerExp;

/// The most significant digits that programs print for an `f64`, and for an `f32`.
const PRINTED_DIGITS: usize = 17;
const PRINTED_SINGLE_DIGITS: usize = 9;
/// Amounts of money have no more decimal places than this.
const AMOUNT_PLACES: i64 = 6;
/// No float has more digits, even when it is written out exactly.
const EXACT_DIGITS: usize = 800;

/// Whether `float`, which was parsed from `numeral`, gives the same digits back.
///
/// Some programs print a double with last digits that are not the nearest. So a number counts as
/// held if it has more than 6 decimal places and at most 17 digits, or at most 9 for an `f32`.
pub fn holds_digits<T: LowerExp + Copy + Into<f64>>(float: T, numeral: &str) -> bool {
    let Some((digits, exponent)) = significant(numeral) else { return false };
    if digits.is_empty() {
        return true;
    }
    if !float.into().is_finite() || float.into() == 0.0 || digits.len() > EXACT_DIGITS {
        return false;
    }
    let printed =
        if size_of::<T>() == size_of::<f32>() { PRINTED_SINGLE_DIGITS } else { PRINTED_DIGITS };
    let places = digits.len() as i64 - exponent;
    let is_same = |text: String| significant(&text) == Some((digits.clone(), exponent));
    (digits.len() <= printed && places > AMOUNT_PLACES && float.into().is_normal())
        || is_same(format!("{float:e}"))
        || is_same(format!("{float:.*e}", digits.len() - 1))
}

/// A quick test that [`holds_digits`] is true of a JSON number. A false result is inconclusive.
#[inline(always)]
pub fn surely_holds_digits(double: f64, numeral: &str) -> bool {
    let (size, length) = (double.abs(), numeral.len() - usize::from(double.is_sign_negative()));
    if length <= f64::DIGITS as usize {
        return (1e-300..1e15).contains(&size) || matches!(numeral, "0" | "0.0");
    }
    let leading_zeros = usize::from(size < 1.0) + usize::from(size < 0.1);
    (1e-300..1e9).contains(&size) && length <= PRINTED_DIGITS + 1 + leading_zeros
}

/// The significant digits, without zeros at either end, and the exponent `E` for which the number
/// is `0.DIGITS` times ten to the power of `E`.
fn significant(numeral: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = numeral.split_once(['e', 'E']).unwrap_or((numeral, "0"));
    let mantissa = mantissa.trim_start_matches('-');
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_start_matches('0');
    let point = digits.len() as i64 - fraction.len() as i64;
    Some((digits.trim_end_matches('0').into(), i64::from(exponent.parse::<i32>().ok()?) + point))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_held(numeral: &str) -> bool {
        let double: f64 = numeral.parse().unwrap();
        let is_held = holds_digits(double, numeral);
        assert!(is_held || !surely_holds_digits(double, numeral), "{numeral}");
        is_held
    }

    #[test]
    fn every_printed_double_is_held_and_no_number_that_loses_a_digit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let doubles = (0..2000).flat_map(|_| [f64::from_bits(rng.u64(..)), rng.f64() * 1000.0]);
        for double in doubles.filter(|it| it.is_finite()) {
            assert!(is_held(&format!("{double:?}")) && is_held(&format!("{double:.16e}")));
        }
        for numeral in ["-0.0", "0e999", "19.990000000000000000000", "5e-324", "1e22"] {
            assert!(is_held(numeral), "{numeral}");
        }
        for numeral in
            ["99999999999999.99", "0.123456789012345678", "9007199254740993.0", "1e400", "1e-400"]
        {
            assert!(!is_held(numeral), "{numeral}");
        }
    }
}
