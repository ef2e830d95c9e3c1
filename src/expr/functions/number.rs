//! Functions of numbers.

use super::Parameter::Number;
use super::{FLOAT, Function, INTEGER};
use crate::expr::cast::{rescale, to_float};
use crate::expr::types::Type::{Boolean, Float};
use crate::expr::value::{Computed, MISTYPED, Value};

pub const FUNCTIONS: &[Function] = &[
    Function::of_own_type("-", &[Number], |it| with_sign(&it[0], i128::checked_neg, |it| -it)),
    Function::of_own_type("abs", &[Number], |it| with_sign(&it[0], i128::checked_abs, f64::abs)),
    Function::of_own_type("round", &[Number, INTEGER], round).with_counts(1..=2),
    Function::of_own_type("floor", &[Number], |it| to_whole(&it[0], false)),
    Function::of_own_type("ceil", &[Number], |it| to_whole(&it[0], true)),
    Function::new("pow", &[FLOAT, FLOAT], Float, |it| {
        Ok(Value::Float(to_float(&it[0])?.powf(to_float(&it[1])?)))
    }),
    Function::new("sqrt", &[FLOAT], Float, |it| Ok(Value::Float(to_float(&it[0])?.sqrt()))),
    Function::new("isnan", &[FLOAT], Boolean, |it| Ok(Value::Boolean(to_float(&it[0])?.is_nan()))),
];

fn with_sign(
    value: &Value<'_>,
    exact: fn(i128) -> Option<i128>,
    float: fn(f64) -> f64,
) -> Computed<'static> {
    match *value {
        Value::Integer(number) => Value::integer(exact(number)),
        Value::Decimal(digits, scale) => Value::decimal(exact(digits), scale),
        Value::Float(number) => Ok(Value::Float(float(number))),
        _ => Err(MISTYPED),
    }
}

/// Halves are rounded away from zero. A decimal keeps its number of places.
fn round(arguments: &[Value<'_>]) -> Computed<'static> {
    let places = arguments.get(1).map_or(Ok(0), Value::whole_number)?.clamp(-400, 400) as i32;
    let exactly = |digits, scale: u8| {
        let dropped = (i32::from(scale) - places).max(0);
        rescale(rescale(digits, -dropped)?, dropped)
    };
    match arguments[0] {
        Value::Integer(number) => Value::integer(exactly(number, 0)),
        Value::Decimal(digits, scale) => Value::decimal(exactly(digits, scale), scale),
        Value::Float(number) => {
            let factor = 10f64.powf(places.abs().into());
            let rounded = if places < 0 {
                (number / factor).round() * factor
            } else {
                // The product may have become a half only by being rounded up itself.
                let product = number * factor;
                let is_below_half =
                    product.fract().abs() == 0.5 && number.mul_add(factor, -product) * number < 0.0;
                (if is_below_half { product.trunc() } else { product.round() }) / factor
            };
            Ok(Value::Float(if rounded.is_finite() { rounded } else { number }))
        }
        _ => Err(MISTYPED),
    }
}

fn to_whole(value: &Value<'_>, is_upwards: bool) -> Computed<'static> {
    match *value {
        Value::Integer(number) => Ok(Value::Integer(number)),
        Value::Decimal(digits, scale) => {
            let one = 10i128.pow(scale.into());
            let whole = digits.div_euclid(one) + i128::from(is_upwards && digits % one != 0);
            Value::decimal(whole.checked_mul(one), scale)
        }
        Value::Float(number) => {
            Ok(Value::Float(if is_upwards { number.ceil() } else { number.floor() }))
        }
        _ => Err(MISTYPED),
    }
}
