//! A float as Python's `repr` writes it: the fewest digits that read back as the same number.
//!
//! `printf` has no such conversion. The float is scaled by a power of ten to 18 or 19 digits, in
//! integers with 56 more bits of fraction, and then rounded to the largest power of ten that leaves
//! it within half a unit in its last place.

use treadle_core::prelude::*;

use super::line::{Line, digit_count};

const FRACTION_BITS: i64 = 56;
const FRACTION_MASK: i64 = (1 << FRACTION_BITS) - 1;
/// The least value of the scaled float.
const LEAST: i64 = 100_000_000_000_000_000;
/// What may stand before the digits, without a sign and with one.
const PREFIXES: [&str; 8] = ["", "-", "0", "-0", "inf", "-inf", "nan", "nan"];
/// What may stand before the digits of the exponent.
const MARKERS: [&str; 5] = ["", "e+", "e+0", "e-", "e-0"];
/// The most zeros that can follow the point.
const MOST_ZEROS: usize = 20;

/// The pieces of the text. Each number among them is left out if it is zero.
pub(super) struct Shortest {
    prefix: Register,
    whole: Register,
    /// The length of the point and the zeros that follow it.
    point: Register,
    fraction: Register,
    marker: Register,
    exponent: Register,
    /// The length of the text.
    pub length: Register,
}

fn int(value: i64) -> Register {
    Register::int(Scalar::I64, value)
}

impl Shortest {
    pub fn of(b: &mut Builder<'_>, number: Register) -> Result<Self> {
        let (stored, exponent_bits) = match number.scalar() {
            Scalar::F64 => (52, 11),
            Scalar::F32 => (23, 8),
            _ => (10, 5),
        };
        let bits = b.bitcast(number, number.scalar().as_integer());
        let bits = b.cast(bits, Sign::Signed, Scalar::I64);
        let (all_ones, shifted) =
            ((1_i64 << exponent_bits) - 1, b.int(IntOp::ShrUnsigned, bits, stored));
        let (biased, low) = (b.and(shifted, all_ones), b.and(bits, (1_i64 << stored) - 1));
        let (is_special, is_normal) =
            (b.compare(Relation::Eq, biased, all_ones), b.compare(Relation::Ne, biased, 0));
        let hidden = b.select(is_normal, int(1 << stored), 0);
        let (mantissa, least) = (b.or(low, hidden), b.max(biased, 1));
        let power = b.sub(least, all_ones / 2 + stored);
        let (is_zero, is_round) =
            (b.compare(Relation::Eq, mantissa, 0), b.compare(Relation::Eq, low, 0));
        let has_no_digits = b.or(is_zero, is_special);
        let decimal = b.if_else(
            has_no_digits,
            |_| Ok(vec![int(0); 2]),
            |b| {
                let is_above_least = b.compare(Relation::Gt, biased, 1);
                let starts_binade = b.and(is_round, is_above_least);
                to_decimal(b, mantissa, power, starts_binade)
            },
        )?;
        let special = b.select(is_round, int(4), 6);
        let is_negative = b.compare(Relation::Lt, bits, 0);
        Self::arrange(b, [decimal[0], decimal[1]], is_negative, is_special, special)
    }

    /// Lays out `digits * 10 ** power`, or else the word with an index among the prefixes.
    fn arrange(
        b: &mut Builder<'_>,
        [digits, power]: [Register; 2],
        is_negative: Register,
        is_special: Register,
        special: Register,
    ) -> Result<Self> {
        let count = digit_count(b, digits, 10)?;
        let (after_first, negated) = (b.sub(count, 1), b.negate(power));
        let exponent = b.add(after_first, power);
        let (is_tiny, is_huge) =
            (b.compare(Relation::Lt, exponent, -4), b.compare(Relation::Ge, exponent, 16));
        let is_scientific = b.or(is_tiny, is_huge);
        let places = b.select(is_scientific, after_first, negated);
        let (missing, capped) = (b.negate(places), b.min(places, 18));
        let (scale, unit) = (power_of_ten(b, missing)?, power_of_ten(b, capped)?);
        let digits = b.mul(digits, scale);
        let (whole, fraction) =
            (b.int(IntOp::DivUnsigned, digits, unit), b.int(IntOp::RemUnsigned, digits, unit));

        // Only scientific notation may have no digit after the point.
        let at_least_one = b.max(places, 1);
        let places = b.select(is_scientific, places, at_least_one);
        let places = b.select(is_special, int(0), places);
        let has_point = b.min(places, 1);
        let (tail, fraction_digits) = (b.add(places, has_point), digit_count(b, fraction, 10)?);
        let point = b.sub(tail, fraction_digits);

        let negated = b.negate(exponent);
        let exponent = b.max(exponent, negated);
        let exponent = b.select(is_scientific, exponent, 0);
        let is_short = b.compare(Relation::Lt, exponent, 10);
        let (marker, padding) =
            (b.select(is_tiny, int(3), 1), b.cast(is_short, Sign::Unsigned, Scalar::I64));
        let marker = b.add(marker, padding);
        let marker = b.select(is_scientific, marker, 0);

        let (has_no_whole, minus) =
            (b.compare(Relation::Eq, whole, 0), b.cast(is_negative, Sign::Unsigned, Scalar::I64));
        let prefix = b.select(has_no_whole, int(2), 0);
        let prefix = b.select(is_special, special, prefix);
        let prefix = b.add(prefix, minus);
        let lengths = [
            length_of(b, prefix, &PREFIXES),
            digit_count(b, whole, 10)?,
            length_of(b, marker, &MARKERS),
            digit_count(b, exponent, 10)?,
        ];
        let length = lengths.into_iter().fold(tail, |sum, length| b.add(sum, length));
        Ok(Self { prefix, whole, point, fraction, marker, exponent, length })
    }

    pub fn print(&self, b: &mut Builder<'_>, line: &mut Line) {
        let longest = format!(".{}", "0".repeat(MOST_ZEROS));
        let points: Vec<_> = (0..=longest.len()).map(|length| &longest[..length]).collect();
        for (index, words, number) in [
            (self.prefix, &PREFIXES[..], self.whole),
            (self.point, &points[..], self.fraction),
            (self.marker, &MARKERS[..], self.exponent),
        ] {
            line.one_of(b, index, words);
            line.value(b, "%.0llu", number);
        }
    }
}

fn length_of(b: &mut Builder<'_>, index: Register, words: &[&str]) -> Register {
    (0_i64..).zip(words).fold(int(0), |other, (at, word)| {
        let is_this = b.compare(Relation::Eq, index, at);
        b.select(is_this, int(word.len() as i64), other)
    })
}

/// It is 1 for a negative exponent.
fn power_of_ten(b: &mut Builder<'_>, exponent: Register) -> Result<Register> {
    Ok(b.for_range(0, exponent, &[int(1)], |b, _, power| Ok(vec![b.mul(power[0], 10)]))?[0])
}

/// Multiplies an integer and its fraction by one small number, and divides them by another.
fn rescale(
    b: &mut Builder<'_>,
    [whole, fraction]: [Register; 2],
    up: Register,
    down: Register,
) -> [Register; 2] {
    let (whole, fraction) = (b.mul(whole, up), b.mul(fraction, up));
    let carry = b.int(IntOp::ShrUnsigned, fraction, FRACTION_BITS);
    let (whole, fraction) = (b.add(whole, carry), b.and(fraction, FRACTION_MASK));
    let rest = b.int(IntOp::RemUnsigned, whole, down);
    let rest = b.int(IntOp::Shl, rest, FRACTION_BITS);
    let fraction = b.add(fraction, rest);
    [whole, fraction].map(|part| b.int(IntOp::DivUnsigned, part, down))
}

/// `mantissa * 2 ** power` as an integer of at least [`LEAST`], its fraction, and a power of ten.
fn scale(b: &mut Builder<'_>, mantissa: Register, power: Register) -> Result<[Register; 3]> {
    let end = b.while_loop(
        &[mantissa, int(0), int(0), power],
        |b, state| {
            let is_small = b.compare(Relation::Lt, state[0], LEAST);
            let has_twos = b.compare(Relation::Ne, state[3], 0);
            Ok(b.or(is_small, has_twos))
        },
        |b, state| {
            // Each step gives a multiplier, a divisor, and the changes to the powers of ten and
            // two.
            let steps = [
                (b.compare(Relation::Lt, state[0], 20 * LEAST), [2, 1, 0, -1]),
                (b.compare(Relation::Lt, state[3], 0), [1, 2, 0, 1]),
                (b.compare(Relation::Lt, state[0], LEAST), [10, 1, -1, 0]),
            ];
            let [up, down, tens, twos] =
                steps.into_iter().fold([1, 10, 1, 0].map(int), |other, (applies, step)| {
                    std::array::from_fn(|at| b.select(applies, int(step[at]), other[at]))
                });
            let [whole, fraction] = rescale(b, [state[0], state[1]], up, down);
            Ok(vec![whole, fraction, b.add(state[2], tens), b.add(state[3], twos)])
        },
    )?;
    Ok([end[0], end[1], end[2]])
}

/// The shortest digits of `mantissa * 2 ** power`, and their power of ten. The float below the
/// first of a binade is half as far away as the one above.
fn to_decimal(
    b: &mut Builder<'_>,
    mantissa: Register,
    power: Register,
    starts_binade: Register,
) -> Result<Vec<Register>> {
    let real = |b: &mut Builder<'_>, number| b.cast(number, Sign::Signed, Scalar::F64);
    let [whole, fraction, tens] = scale(b, mantissa, power)?;
    let (fraction, scaled, units) = (real(b, fraction), real(b, whole), real(b, mantissa));
    let (fraction, spacing) =
        (b.mul(fraction, 0.5_f64.powi(FRACTION_BITS as i32)), b.div(scaled, units));
    // A number halfway between two floats reads as the even one.
    let is_odd = b.cast(mantissa, Sign::Unsigned, Scalar::Bool);
    let half = b.select(is_odd, Register::float(Scalar::F64, 0.5 - 1e-14), 0.5 + 1e-14);
    let above = b.mul(spacing, half);
    let nearer = b.mul(above, 0.5);
    let below = b.select(starts_binade, nearer, above);
    let end = b.for_range(0, int(19), &[int(1), whole, tens], |b, dropped, state| {
        let unit = state[0];
        let (kept, rest) =
            (b.int(IntOp::DivUnsigned, whole, unit), b.int(IntOp::RemUnsigned, whole, unit));
        let missing = b.sub(unit, rest);
        let (rest, missing) = (real(b, rest), real(b, missing));
        let (down, up) = (b.add(rest, fraction), b.sub(missing, fraction));
        let (down_fits, up_fits) =
            (b.compare(Relation::Le, down, below), b.compare(Relation::Le, up, above));
        let (is_closer, is_as_close) =
            (b.compare(Relation::Lt, up, down), b.compare(Relation::Le, up, down));
        let is_odd = b.cast(kept, Sign::Unsigned, Scalar::Bool);
        let prefers_up = b.select(is_odd, is_as_close, is_closer);
        let prefers_up = b.and(prefers_up, up_fits);
        let increment = b.select(down_fits, prefers_up, up_fits);
        let increment = b.cast(increment, Sign::Unsigned, Scalar::I64);
        let (digits, power, fits) =
            (b.add(kept, increment), b.add(tens, dropped), b.or(down_fits, up_fits));
        Ok(vec![b.mul(unit, 10), b.select(fits, digits, state[1]), b.select(fits, power, state[2])])
    })?;
    Ok(end[1..].to_vec())
}
