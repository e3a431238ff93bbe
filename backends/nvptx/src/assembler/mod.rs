//! Rewrites PTX so that it meets none of the known faults of NVIDIA's assembler, which is also the
//! compiler in the driver. Each of them gives a wrong result, or a hang, with no error.

mod depots;
mod frames;
mod loops;
mod narrow_arithmetic;
mod narrow_stores;

use std::borrow::Cow;

/// PTX that means the same.
pub fn avoid_faults(ptx: &str) -> String {
    let ptx = narrow_stores::shield(&narrow_arithmetic::widen(ptx));
    loops::keep_rolled(&frames::diverge(&depots::pin(ptx)))
}

/// The PTX, with each line for which there is a replacement replaced.
fn rewrite_lines(ptx: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    ptx.split_inclusive('\n').map(|line| replacement(line).map_or(line.into(), Cow::from)).collect()
}

/// An instruction's opcode and its operands.
fn instruction(line: &str) -> Option<(&str, &str)> {
    line.trim_start_matches(['{', ' ', '\t']).split_once([' ', '\t'])
}
