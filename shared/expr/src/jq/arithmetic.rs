//! `+ - * / %` by jq's rules.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use jaq_json::{Val, ValR};
use jaq_std::ValT as _;

use super::value::{Error, Jv, Outcome};

/// The operands are moved, not kept for the message, so that `. + [x]` can grow in place.
fn apply(left: Jv, right: Jv, operation: fn(Val, Val) -> ValR, done: &str) -> Outcome {
    let (left_kind, right_kind) = (left.kind(), right.kind());
    operation(left.0, right.0)
        .map(Jv)
        .map_err(|_| Error::str(format_args!("{left_kind} and {right_kind} cannot be {done}")))
}

fn divide(left: Jv, right: Jv, operation: fn(Val, Val) -> ValR) -> Outcome {
    if right.as_f64() == Some(0.0) {
        let why = "cannot be divided because the divisor is zero";
        return Err(Error::str(format_args!("{left} and {right} {why}")));
    }
    apply(left, right, operation, "divided")
}

fn truncated(value: Jv) -> Jv {
    value.as_f64().filter(|_| !value.is_int()).map_or(value, |float| Jv::from(float as isize))
}

impl Add for Jv {
    type Output = Outcome;
    fn add(self, right: Self) -> Outcome {
        apply(self, right, Val::add, "added")
    }
}

impl Sub for Jv {
    type Output = Outcome;
    fn sub(self, right: Self) -> Outcome {
        apply(self, right, Val::sub, "subtracted")
    }
}

impl Mul for Jv {
    type Output = Outcome;
    fn mul(self, right: Self) -> Outcome {
        if self.is_utf8_str() || right.is_utf8_str() {
            return apply(truncated(self), truncated(right), Val::mul, "multiplied");
        }
        apply(self, right, Val::mul, "multiplied")
    }
}

impl Div for Jv {
    type Output = Outcome;
    fn div(self, right: Self) -> Outcome {
        divide(self, right, Val::div)
    }
}

impl Rem for Jv {
    type Output = Outcome;
    fn rem(self, right: Self) -> Outcome {
        divide(truncated(self), truncated(right), Val::rem)
    }
}

impl Neg for Jv {
    type Output = Outcome;
    fn neg(self) -> Outcome {
        let kind = self.kind();
        (-self.0).map(Jv).map_err(|_| Error::str(format_args!("{kind} cannot be negated")))
    }
}
