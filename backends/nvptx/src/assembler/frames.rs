//! Makes the size of an `alloca` seem to differ between the lanes of a warp.
//!
//! Where `ptxas` (13.0 to 13.5 at least) sees that it does not, it may move the stack pointer to a
//! uniform register and lose the subtraction on the way. The new memory then overlaps the fixed
//! local arrays.

use super::{instruction, rewrite_lines};

/// Zero, since no lane is above the last: `%lanemask_lt` never has its top bit set.
const ZERO: &str = ".reg .b32 %lanes; .reg .b64 %size; mov.u32 %lanes, %lanemask_lt; \
    shr.u32 %lanes, %lanes, 31; cvt.u64.u32 %size, %lanes;";

pub fn diverge(ptx: &str) -> String {
    rewrite_lines(ptx, |line| {
        let (opcode, operands) = instruction(line).filter(|&(opcode, _)| opcode == "alloca.u64")?;
        let (result, rest) = operands.trim().split_once(',')?;
        let (size, align) = rest.split_once(',')?;
        Some(format!(
            "\t{{ {ZERO} add.s64 %size, %size,{size}; {opcode} {result}, %size,{align} }}\n"
        ))
    })
}
