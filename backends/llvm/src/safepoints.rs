//! Makes every loop call out now and then.
//!
//! A call in a loop would stop LLVM from vectorising or unrolling it, so these are added once the
//! module is optimised. Each function counts down in a register, and pays one decrement and one
//! branch for each iteration of a loop.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::null_mut;

use mlir_sys::{self as sys, LLVMBasicBlockRef, LLVMValueRef};
use treadle_core::Result;

use crate::ffi::c_string;
use crate::module::{Module, definitions};

impl Module {
    /// Makes each function call `callee`, which takes and gives nothing, once in every `period`
    /// iterations of its loops.
    pub fn add_safepoints(self, callee: &str, period: u32) -> Result<Self> {
        let (context, unnamed) = (self.context, c"".as_ptr());
        // SAFETY: everything belongs to the live module. A header's phis move to the block that
        // takes over its incoming edges, so the IR stays valid.
        unsafe {
            let void = sys::LLVMVoidTypeInContext(context);
            let signature = sys::LLVMFunctionType(void, null_mut(), 0, 0);
            let callee = sys::LLVMAddFunction(self.module, c_string(callee).as_ptr(), signature);
            let counter = sys::LLVMInt32TypeInContext(context);
            let number = |value: u32| sys::LLVMConstInt(counter, value.into(), 0);
            let weight = |value| sys::LLVMValueAsMetadata(number(value));
            let tag = sys::LLVMMDStringInContext2(context, c"branch_weights".as_ptr(), 14);
            let mut weights = [tag, weight(1), weight(period)];
            let seldom = sys::LLVMMDNodeInContext2(context, weights.as_mut_ptr(), weights.len());
            let profile = sys::LLVMGetMDKindIDInContext(context, c"prof".as_ptr(), 4);
            let builder = sys::LLVMCreateBuilderInContext(context);
            for function in definitions(self.module) {
                let entry = sys::LLVMGetEntryBasicBlock(function);
                sys::LLVMPositionBuilder(builder, entry, sys::LLVMGetFirstInstruction(entry));
                let fuel = sys::LLVMBuildAlloca(builder, counter, unnamed);
                sys::LLVMBuildStore(builder, number(period), fuel);
                for (header, incoming) in loop_headers(entry) {
                    let [count, call] = [c"count", c"safepoint"].map(|name| {
                        sys::LLVMInsertBasicBlockInContext(context, header, name.as_ptr())
                    });
                    for (terminator, side) in incoming {
                        sys::LLVMSetSuccessor(terminator, side, count);
                    }
                    sys::LLVMPositionBuilderAtEnd(builder, count);
                    loop {
                        let phi = sys::LLVMIsAPHINode(sys::LLVMGetFirstInstruction(header));
                        if phi.is_null() {
                            break;
                        }
                        sys::LLVMInstructionRemoveFromParent(phi);
                        sys::LLVMInsertIntoBuilder(builder, phi);
                    }
                    let before = sys::LLVMBuildLoad2(builder, counter, fuel, unnamed);
                    let left = sys::LLVMBuildSub(builder, before, number(1), unnamed);
                    sys::LLVMBuildStore(builder, left, fuel);
                    let spent = sys::LLVMBuildIsNull(builder, left, unnamed);
                    let branch = sys::LLVMBuildCondBr(builder, spent, call, header);
                    sys::LLVMSetMetadata(
                        branch,
                        profile,
                        sys::LLVMMetadataAsValue(context, seldom),
                    );
                    sys::LLVMPositionBuilderAtEnd(builder, call);
                    sys::LLVMBuildCall2(builder, signature, callee, null_mut(), 0, unnamed);
                    sys::LLVMBuildStore(builder, number(period), fuel);
                    sys::LLVMBuildBr(builder, header);
                }
            }
            sys::LLVMDisposeBuilder(builder);
        }
        self.run_passes("function(mem2reg)")
    }
}

/// A terminator, and the index of one of its successors.
type Edge = (LLVMValueRef, u32);

/// The blocks that a depth-first walk comes back to, with the edges into each. Every cycle has one.
///
/// # Safety
/// The block must be the entry of a live function.
unsafe fn loop_headers(entry: LLVMBasicBlockRef) -> Vec<(LLVMBasicBlockRef, Vec<Edge>)> {
    #[derive(Default)]
    struct Visit {
        is_done: bool,
        is_header: bool,
        incoming: Vec<Edge>,
    }
    let mut visits = HashMap::from([(entry, Visit::default())]);
    let (mut path, mut order) = (vec![(entry, 0)], vec![]);
    while let Some((block, side)) = path.pop() {
        // SAFETY: every block of the function has a terminator, and `side` is checked.
        let next = unsafe {
            let terminator = sys::LLVMGetBasicBlockTerminator(block);
            (side < sys::LLVMGetNumSuccessors(terminator))
                .then(|| (terminator, sys::LLVMGetSuccessor(terminator, side)))
        };
        let Some((terminator, target)) = next else {
            visits.entry(block).or_default().is_done = true;
            order.push(block);
            continue;
        };
        path.push((block, side + 1));
        let visit = visits.entry(target).or_default();
        if visit.incoming.is_empty() {
            path.push((target, 0));
        } else {
            visit.is_header |= !visit.is_done;
        }
        visit.incoming.push((terminator, side));
    }
    let header = |block| Some((block, visits.remove(&block).filter(|v| v.is_header)?.incoming));
    order.into_iter().filter_map(header).collect()
}
