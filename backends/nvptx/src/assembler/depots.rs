//! Keeps small local arrays in memory beside those sized at run time.
//!
//! LLVM puts a function's fixed local arrays in one *depot*. If that is small, `ptxas` (12.4 to 13.5
//! at least) keeps it in registers and takes every local access for one to it, even those to memory
//! from `alloca`. One volatile store keeps the depot in memory.

use super::rewrite_lines;

const DEPOT: &str = "%SPL, __local_depot";
const PIN: &str =
    "\t{ .reg .b64 %depot; cvta.local.u64 %depot, %SPL; st.volatile.b8 [%depot], 0; }\n";

/// The PTX, with each depot kept in memory if there is an `alloca`.
pub fn pin(ptx: String) -> String {
    if !ptx.contains("\talloca.") {
        return ptx;
    }
    rewrite_lines(&ptx, |line| line.contains(DEPOT).then(|| [line, PIN].concat()))
}
