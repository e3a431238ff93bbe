//! Computes `abs`, `neg`, `min` and `max` of 16-bit integers in 32 bits.
//!
//! CUDA 13.0 lets `abs` and `neg` of -32768 give 32768, and for `sm_90` it fuses `min` or `max` with
//! a later comparison into an instruction that sets the wrong predicate.

use super::{instruction, rewrite_lines};

pub fn widen(ptx: &str) -> String {
    rewrite_lines(ptx, widened)
}

fn widened(line: &str) -> Option<String> {
    let (opcode, operands) = instruction(line).filter(|_| !line.contains(['{', '}']))?;
    let (name, sign) = opcode.strip_suffix("16")?.split_once('.')?;
    if !["abs", "neg", "min", "max"].contains(&name) || !["s", "u"].contains(&sign) {
        return None;
    }
    let mut operands = operands.trim().strip_suffix(';')?.split(',').map(str::trim);
    let (result, mut reads, mut sources) = (operands.next()?, String::new(), String::new());
    for (place, operand) in operands.enumerate() {
        reads +=
            &format!("mov.b16 %narrow, {operand}; cvt.{sign}32.{sign}16 %wide{place}, %narrow; ");
        sources += &format!(", %wide{place}");
    }
    Some(format!(
        "\t{{ .reg .b16 %narrow; .reg .b32 %wide<2>; {reads}{name}.{sign}32 %wide0{sources}; \
         cvt.u16.u32 {result}, %wide0; }}\n"
    ))
}
