//! The fields of an f-string that hold a number or a string, by Python's format specifications.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use super::line::{Line, digit_count};
use super::shortest::Shortest;

/// The most that a width or a precision can be.
const MAX_WIDTH: usize = 1000;

/// `[[fill]align][sign][#][0][width][.precision][type]`.
#[derive(Clone, Copy, Default)]
pub(super) struct Specification {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    is_alternate: bool,
    width: usize,
    precision: Option<usize>,
    kind: Option<char>,
}

impl Specification {
    /// Parses a specification for a value of some type.
    pub fn parse(text: &str, ty: &Type) -> Result<Self, String> {
        let parsed = Self::of(text).filter(|parsed| text.is_empty() || parsed.suits(ty));
        parsed.ok_or_else(|| format!("the format '{text}' is not supported for {ty}"))
    }

    fn of(text: &str) -> Option<Self> {
        let mut own = Self::default();
        let mut rest = text.chars().peekable();
        if text.chars().nth(1).is_some_and(|second| "<>^=".contains(second)) {
            own.fill = rest.next();
        }
        let mut take = |set: &str| rest.next_if(|&next| set.contains(next));
        (own.align, own.sign, own.is_alternate) = (take("<>^="), take("+- "), take("#").is_some());
        if take("0").is_some() {
            (own.fill, own.align) = (own.fill.or(Some('0')), own.align.or(Some('=')));
        }
        let digits: String = std::iter::from_fn(|| take("0123456789")).collect();
        own.width = if digits.is_empty() { 0 } else { digits.parse().ok()? };
        if take(".").is_some() {
            let digits: String = std::iter::from_fn(|| take("0123456789")).collect();
            own.precision = Some(digits.parse().ok()?);
        }
        own.kind = take("dxXoeEfFgG%s");
        let is_modest = own.width.max(own.precision.unwrap_or_default()) <= MAX_WIDTH;
        (rest.next().is_none() && is_modest && own.fill != Some('\0')).then_some(own)
    }

    fn suits(self, ty: &Type) -> bool {
        let is_plain = self.sign.is_none() && !self.is_alternate && self.align != Some('=');
        let Some(number) = NumberType::of(ty).filter(|number| !number.is_complex()) else {
            let is_string = ty.only_value().and_then(Constant::as_str).is_some();
            return is_string && is_plain && matches!(self.kind, None | Some('s'));
        };
        match self.kind {
            Some('s') => false,
            None if number.is_float() => is_plain && self.precision.is_none(),
            None | Some('d' | 'x' | 'X' | 'o') => !number.is_float() && self.precision.is_none(),
            Some(_) => self.printf_alignment().is_some(),
        }
    }

    /// The flag with which `printf` pads a float so, if it can.
    fn printf_alignment(self) -> Option<&'static str> {
        match (self.fill.unwrap_or(' '), self.align.unwrap_or('>')) {
            (' ', '>') => Some(""),
            (' ', '<') if self.kind != Some('%') => Some("-"),
            ('0', '=') => Some("0"),
            _ => None,
        }
    }

    /// A constant string, cut and padded.
    pub fn string(self, text: &str) -> String {
        let text: String = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let missing = self.width.saturating_sub(text.chars().count());
        let before = match self.align {
            Some('>') => missing,
            Some('^') => missing / 2,
            _ => 0,
        };
        let fill = |count| self.fill.unwrap_or(' ').to_string().repeat(count);
        [fill(before), text, fill(missing - before)].concat()
    }

    /// Prints a real number. With no type, a float has the fewest digits that identify it.
    pub fn number(
        self,
        b: &mut Builder<'_>,
        line: &mut Line,
        number: Register,
        sign: Sign,
    ) -> Result<()> {
        match self.kind {
            None if number.scalar().is_float() => {
                let shortest = Shortest::of(b, number)?;
                self.padded(b, line, shortest.length, |b, line, _| shortest.print(b, line));
                Ok(())
            }
            None | Some('d' | 'x' | 'X' | 'o') => self.integer(b, line, number, sign),
            Some(kind) => {
                self.float(b, line, number, sign, kind);
                Ok(())
            }
        }
    }

    fn float(self, b: &mut Builder<'_>, line: &mut Line, number: Register, sign: Sign, kind: char) {
        let is_percent = kind == '%';
        let number = b.cast(number, sign, Scalar::F64);
        let number = if is_percent { b.mul(number, 100.0) } else { number };
        let number = without_sign_of_nan(b, number);
        let alignment = self.printf_alignment().unwrap_or_default();
        let flags = format!("%{alignment}{}", if self.is_alternate { "#" } else { "" });
        let conversion =
            format!(".{}{}", self.precision.unwrap_or(6), if is_percent { 'f' } else { kind });
        let width = self.width.saturating_sub(usize::from(is_percent));
        if alignment == "0" {
            let magnitude = b.float(FloatOp::Abs, &[number]);
            let rest = self.sign_and_zeros(b, line, [number, magnitude], width);
            line.values(b, &format!("{flags}*{conversion}"), &[rest, magnitude]);
        } else {
            let width = if width > 0 { width.to_string() } else { String::new() };
            line.value(b, &format!("{flags}{}{width}{conversion}", self.plus()), number);
        }
        line.text(if is_percent { "%" } else { "" });
    }

    /// Prints a float's sign, and the zeros before an infinity or a NaN, which `printf` would pad
    /// with spaces. Gives the width that is left for `printf` to fill.
    fn sign_and_zeros(
        self,
        b: &mut Builder<'_>,
        line: &mut Line,
        [number, magnitude]: [Register; 2],
        width: usize,
    ) -> Register {
        let signs = [self.plus(), "-".into()];
        let [plus_room, minus_room] = signs.each_ref().map(|sign| width.saturating_sub(sign.len()));
        let padded = signs.each_ref().map(|sign| format!("{sign:0<0$}", width.saturating_sub(3)));
        let bits = b.bitcast(number, Scalar::I64);
        let (is_negative, is_finite) =
            (b.compare(Relation::Lt, bits, 0), b.compare(Relation::Lt, magnitude, f64::INFINITY));
        let (first, minus) = (
            b.select(is_finite, 0.like(Scalar::I64), 2),
            b.cast(is_negative, Sign::Unsigned, Scalar::I64),
        );
        let index = b.add(first, minus);
        line.one_of(b, index, &[signs, padded].concat());
        let room = b.select(is_negative, (minus_room as i64).like(Scalar::I32), plus_room as i64);
        b.select(is_finite, room, 0)
    }

    /// What stands before a number that is not negative.
    fn plus(self) -> String {
        self.sign.filter(|&sign| sign != '-').map(String::from).unwrap_or_default()
    }

    fn integer(
        self,
        b: &mut Builder<'_>,
        line: &mut Line,
        number: Register,
        sign: Sign,
    ) -> Result<()> {
        let (number, kind) = (b.cast(number, sign, Scalar::I64), self.kind.unwrap_or('d'));
        let plus = self.plus();
        if kind == 'd' && self.width == 0 && plus.is_empty() {
            line.value(b, if sign == Sign::Signed { "%lld" } else { "%llu" }, number);
            return Ok(());
        }
        let (is_negative, negated) =
            (b.compare_as(sign, Relation::Lt, number, 0), b.negate(number));
        let magnitude = b.select(is_negative, negated, number);
        let (base, conversion) = match kind {
            'd' => (10, 'u'),
            'o' => (8, kind),
            _ => (16, kind),
        };
        let prefix =
            if self.is_alternate && kind != 'd' { format!("0{kind}") } else { String::new() };
        let digits = digit_count(b, magnitude, base)?;
        let (digits, signs) =
            (b.max(digits, 1), b.select(is_negative, 1.like(Scalar::I64), plus.len() as i64));
        let length = b.add(digits, signs);
        let length = b.add(length, prefix.len() as i64);
        self.padded(b, line, length, |b, line, inside| {
            line.either(b, is_negative, ["-", &plus]);
            line.text(&prefix);
            line.repeated(b, self.fill.unwrap_or(' '), inside, self.width);
            line.value(b, &format!("%ll{conversion}"), magnitude);
        });
        Ok(())
    }

    /// Pads what `print` prints, which has a length. It is given the padding that follows the sign.
    fn padded(
        self,
        b: &mut Builder<'_>,
        line: &mut Line,
        length: Register,
        print: impl FnOnce(&mut Builder<'_>, &mut Line, Register),
    ) {
        let (missing, none) =
            (b.sub((self.width as i64).like(Scalar::I64), length), 0.like(Scalar::I64));
        let [before, inside, after] = match self.align {
            Some('<') => [none, none, missing],
            Some('=') => [none, missing, none],
            Some('^') => {
                let half = b.div(missing, 2);
                [half, none, b.sub(missing, half)]
            }
            _ => [missing, none, none],
        };
        line.repeated(b, self.fill.unwrap_or(' '), before, self.width);
        print(b, line, inside);
        line.repeated(b, self.fill.unwrap_or(' '), after, self.width);
    }
}

/// Python shows no sign on a NaN, and a GPU's `abs` of a double would leave it.
pub(super) fn without_sign_of_nan(b: &mut Builder<'_>, double: Register) -> Register {
    let is_number = b.compare(Relation::Eq, double, double);
    b.select(is_number, double, f64::NAN.abs())
}
