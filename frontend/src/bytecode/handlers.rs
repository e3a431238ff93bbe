//! Finds where the bodies of `try` statements start.
//!
//! No instruction marks that: only the exception table says which code a handler covers. No jump
//! leads to a handler, so the machine never runs one.

use rustc_hash::FxHashSet;

use super::Instruction;

const TABLE_ENTRY: &str = "EXCEPTION_TABLE_ENTRY";

/// The index of the first instruction of each range that an `except` or a `finally` covers.
pub(super) fn try_bodies(instructions: &[Instruction]) -> FxHashSet<usize> {
    // The handler of `with` only calls `__exit__`, and a comprehension's starts otherwise.
    let is_of_try = |handler: usize| {
        matches!(instructions.get(handler..), Some([first, second, ..])
            if first.opname == "PUSH_EXC_INFO" && second.opname != "WITH_EXCEPT_START")
    };
    let mut entries = instructions.iter().filter(|i| i.opname == TABLE_ENTRY).peekable();
    if entries.peek().is_none() && (0..instructions.len()).any(is_of_try) {
        // The caller gave no table, so the whole function may be covered.
        return FxHashSet::from_iter([0]);
    }
    entries.filter(|entry| entry.target().is_some_and(is_of_try)).map(|e| e.arg as usize).collect()
}
