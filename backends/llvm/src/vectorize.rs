//! `-O3` with the loop vectoriser, around a fault of LLVM 22.
//!
//! The vectoriser turns a counter's `sub nuw i, step` into an addition of `-step` and keeps the
//! flag, which then is false, so lanes get wrong values. The pipeline therefore stops short of it
//! while those flags are cleared. No later pass sets them again before it runs.

#![allow(unsafe_code)]

use mlir_sys as sys;
use treadle_core::Result;

use crate::module::Module;

/// The first half of `default<O3>`: inlining and scalar simplification.
const SIMPLIFY: &str = "thinlto-pre-link<O3>";

/// Its second half, less what only serves profiles, sanitizers and linkers.
const VECTORIZE: &str = "rpo-function-attrs,recompute-globalsaa,function(\
    drop-unnecessary-assumes,float2int,lower-constant-intrinsics,loop(loop-rotate,loop-deletion),\
    inject-tli-mappings,loop-vectorize,drop-unnecessary-assumes,infer-alignment,loop-load-elim,\
    instcombine<no-verify-fixpoint>,\
    simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-lookup;no-keep-loops;\
    hoist-common-insts;sink-common-insts>,\
    slp-vectorizer,vector-combine,instcombine<no-verify-fixpoint>,loop-unroll<O3>,\
    sroa<preserve-cfg>,infer-alignment,instcombine<no-verify-fixpoint>,loop-mssa(licm),\
    alignment-from-assumptions,instsimplify,div-rem-pairs,tailcallelim,\
    simplifycfg<switch-range-to-icmp;speculate-unpredictables>),globaldce,constmerge";

impl Module {
    /// Optimises fully, and vectorises loops.
    pub fn optimize_with_vectors(self) -> Result<Self> {
        let simplified = self.run_passes(SIMPLIFY)?;
        // SAFETY: the module is live, and only flags change.
        unsafe {
            for instruction in simplified.instructions() {
                let subtracts =
                    sys::LLVMGetInstructionOpcode(instruction) == sys::LLVMOpcode_LLVMSub;
                if subtracts && !sys::LLVMIsAPHINode(sys::LLVMGetOperand(instruction, 0)).is_null()
                {
                    sys::LLVMSetNUW(instruction, 0);
                    sys::LLVMSetNSW(instruction, 0);
                }
            }
        }
        simplified.run_passes(VECTORIZE)
    }
}
