//! Hides from a narrow store that its register holds a float.
//!
//! LLVM keeps floats in untyped registers, and stores the low bits of one with a narrower `st`, as
//! for the first byte of a misaligned double. If a float instruction wrote that register, CUDA
//! 13.0's `ptxas`, like the compiler in its driver, converts the *value* to an integer instead.
//! A `mov` in between hides the register's origin, and leaves no trace in the machine code.

use std::collections::HashSet;

use super::{instruction, rewrite_lines};

/// The PTX, with every such store reading a copy of its register.
pub fn shield(ptx: &str) -> String {
    let floats: HashSet<&str> = ptx.lines().filter_map(float_result).collect();
    rewrite_lines(ptx, |line| shield_store(line, &floats))
}

fn registers(operands: &str) -> impl Iterator<Item = &str> {
    operands.split(|c: char| c != '%' && !c.is_alphanumeric()).filter(|word| word.starts_with('%'))
}

/// The register that a float instruction writes.
fn float_result(line: &str) -> Option<&str> {
    let (opcode, operands) = instruction(line)?;
    let is_float = |part: &str| ["f16", "bf16", "f32", "f64"].iter().any(|ty| part.starts_with(ty));
    opcode.split('.').any(is_float).then(|| registers(operands).next())?
}

/// The width of a register, by the names that LLVM gives them.
fn width(register: &str) -> Option<u32> {
    match register.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "%rs" => Some(16),
        "%r" => Some(32),
        "%rd" => Some(64),
        _ => None,
    }
}

fn shield_store(line: &str, floats: &HashSet<&str>) -> Option<String> {
    let (opcode, operands) = instruction(line).filter(|(opcode, _)| opcode.starts_with("st."))?;
    let stored: u32 = opcode.rsplit('.').next()?.strip_prefix(['b', 'u', 's'])?.parse().ok()?;
    let (address, values) = operands.split_once("],")?;
    let mut copies = String::new();
    let mut shield_value = |(place, value): (usize, &str)| {
        let register = registers(value).next().filter(|register| floats.contains(register))?;
        let bits = width(register).filter(|&bits| bits > stored)?;
        copies += &format!(".reg .b{bits} %bits{place}; mov.b{bits} %bits{place}, {register}; ");
        Some(value.replacen(register, &format!("%bits{place}"), 1))
    };
    let values = values.trim_end().split(',').enumerate();
    let values: Vec<_> =
        values.map(|value| shield_value(value).unwrap_or(value.1.into())).collect();
    (!copies.is_empty())
        .then(|| format!("\t{{ {copies}{opcode} {address}],{} }}\n", values.join(",")))
}
