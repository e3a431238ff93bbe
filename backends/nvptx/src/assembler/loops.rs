//! Leaves the unrolling of loops to LLVM.
//!
//! When `ptxas` unrolls a counted loop, it subtracts the counter from the limit and multiplies the
//! step, both with no care for overflow. A 32-bit loop that spans 2^31 or more then ends after one
//! iteration, and one with a step near 2^30 may never end. Nothing in the PTX says which loops are safe.

const LAST_HEADER: &str = ".address_size 64\n";

/// The PTX, with a pragma that holds for the whole module.
pub fn keep_rolled(ptx: &str) -> String {
    ptx.replacen(LAST_HEADER, &format!("{LAST_HEADER}.pragma \"nounroll\";\n"), 1)
}
