//! Calls of `printf`, put together piece by piece.

use treadle_core::prelude::*;

/// CUDA's `printf` ignores any more. A longer line is printed in pieces.
const VALUES_OF_A_CALL: usize = 32;

/// The call of `printf` being put together.
#[derive(Default)]
pub(super) struct Line {
    format: String,
    values: Vec<Register>,
}

impl Line {
    /// A NUL would end the format, so it is shown as Python escapes it.
    pub fn text(&mut self, text: &str) {
        self.format += &text.replace('%', "%%").replace('\0', "\\x00");
    }

    pub fn value(&mut self, b: &mut Builder<'_>, specifier: &str, value: Register) {
        self.values(b, specifier, &[value]);
    }

    /// A conversion that takes several values, as one with a width of `*` does.
    pub fn values(&mut self, b: &mut Builder<'_>, specifier: &str, values: &[Register]) {
        if self.values.len() + values.len() > VALUES_OF_A_CALL {
            self.flush(b);
        }
        self.format += specifier;
        self.values.extend(values);
    }

    fn string(&mut self, b: &mut Builder<'_>, pointer: Register) {
        let address = b.cast(pointer, Sign::Unsigned, Scalar::I64);
        self.value(b, "%s", address);
    }

    /// One of two words, chosen at run time.
    pub fn either(&mut self, b: &mut Builder<'_>, condition: Register, words: [&str; 2]) {
        let [yes, no] = words.map(|word| constant_string(b, word));
        let word = b.select(condition, yes, no);
        self.string(b, word);
    }

    /// The word at a 64-bit index.
    pub fn one_of(&mut self, b: &mut Builder<'_>, index: Register, words: &[impl AsRef<str>]) {
        let step = words.iter().map(|word| word.as_ref().len() + 1).max().unwrap_or_default();
        let padded = words.iter().map(|word| format!("{:\0<step$}", word.as_ref()));
        let table = constant_string(b, &padded.collect::<String>());
        let word = b.offset(table, index, step as u64);
        self.string(b, word);
    }

    /// A character, `count` times: at least none, and at most `most`.
    pub fn repeated(&mut self, b: &mut Builder<'_>, character: char, count: Register, most: usize) {
        if most == 0 || count.as_int() == Some(0) {
            return;
        }
        let all = constant_string(b, &character.to_string().repeat(most));
        let (count, most) = (b.max(count, 0), (most as i64).like(Scalar::I64));
        let skipped = b.sub(most, count);
        let rest = b.offset(all, skipped, character.len_utf8() as u64);
        self.string(b, rest);
    }

    pub fn flush(&mut self, b: &mut Builder<'_>) {
        let Self { format, values } = std::mem::take(self);
        let printf =
            GenericOp::new("gpu.printf").attribute("format", Attribute::Str(format.into()));
        b.generic(printf.effects(Effects::Writes), &values);
    }
}

fn constant_string(b: &mut Builder<'_>, text: &str) -> Register {
    let contents = GlobalContents::Constant([text.as_bytes(), &[0]].concat().into());
    b.global(Global { contents, align: 1 })
}

/// How many digits an unsigned 64-bit integer has in a base. Zero has none.
pub(super) fn digit_count(b: &mut Builder<'_>, number: Register, base: i64) -> Result<Register> {
    let end = b.while_loop(
        &[number, 0.like(Scalar::I64)],
        |b, state| Ok(b.compare(Relation::Ne, state[0], 0)),
        |b, state| Ok(vec![b.int(IntOp::DivUnsigned, state[0], base), b.add(state[1], 1)]),
    )?;
    Ok(end[1])
}
