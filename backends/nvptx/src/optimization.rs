//! How much LLVM does for a GPU. Pipelines are in the notation of `opt -passes`.

use treadle_core::analysis::{ControlFlow, Loops};
use treadle_core::draft::{Draft, Function};
use treadle_llvm::CodeQuality;

/// Even unoptimised, libdevice's tests of the chip must be resolved, and what they rule out dropped.
const PREPARE: &str = "nvvm-reflect,always-inline,function(simplifycfg),globaldce";

/// What a GPU gains from `default<O3>` in one function, in the same order and in two thirds of the
/// time. It has no inliner, no loop vectoriser, and four runs of `instcombine` for eight.
const ONE_FUNCTION: &str = "nvvm-reflect,always-inline,globaldce,cgscc(function-attrs),function(\
    nvvm-intr-range,lower-expect,simplifycfg,sroa,early-cse<memssa>,speculative-execution,\
    jump-threading,instcombine<no-verify-fixpoint>,aggressive-instcombine,\
    simplifycfg<switch-range-to-icmp>,reassociate,constraint-elimination,\
    loop-mssa(loop-instsimplify,loop-simplifycfg,loop-rotate,licm,\
    simple-loop-unswitch<nontrivial>),\
    simplifycfg<switch-range-to-icmp>,instcombine<no-verify-fixpoint>,\
    loop(indvars,loop-deletion,loop-unroll-full),sroa,gvn,\
    instcombine<no-verify-fixpoint>,jump-threading,correlated-propagation,adce,memcpyopt,dse,\
    loop-mssa(licm),\
    simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-arithmetic;switch-to-lookup;\
    no-keep-loops;hoist-common-insts;sink-common-insts>,\
    lower-constant-intrinsics,slp-vectorizer,vector-combine,loop-unroll<O3>,sroa<preserve-cfg>,\
    infer-alignment,instcombine<no-verify-fixpoint>,loop-mssa(licm),alignment-from-assumptions,\
    div-rem-pairs,simplifycfg<switch-range-to-icmp;speculate-unpredictables>),globaldce";

/// Jump threading can leave a loop with two entries. ptxas does not reconverge threads after such a
/// loop, yet keeps the counter of a loop around it in a register that the warp shares, and the kernel
/// hangs. `fix-irreducible` gives each loop one entry, and cannot handle a `switch`.
const MAKE_REDUCIBLE: &str = "function(lower-switch,fix-irreducible)";

/// In a function with more loops, only those of constant length are unrolled. Unrolling one loop takes
/// time in proportion to the whole function, and so does the strength reduction of its copies.
const MANY_LOOPS: usize = 128;

/// A function with more ops is spared the value numbering of loads, which takes more than linear time.
/// `early-cse` removes most of the same loads, here and in `-O2` code generation.
const MANY_OPS: usize = 10_000;
/// So is one with more blocks, since each load is looked for in hundreds of those before it.
const MANY_BLOCKS: usize = 1_000;

/// How hard code generation tries for an expanded draft.
pub fn quality_for(draft: &Draft) -> CodeQuality {
    match draft.options.unoptimized {
        true => CodeQuality::None,
        false if draft.functions.iter().any(is_huge) => CodeQuality::Default,
        false => CodeQuality::Aggressive,
    }
}

/// The passes for an expanded draft.
pub fn passes_for(draft: &Draft) -> String {
    let passes = match &draft.functions[..] {
        _ if draft.options.unoptimized => PREPARE,
        [kernel] => &passes_for_one(kernel),
        _ => "default<O3>",
    };
    format!("{passes},{MAKE_REDUCIBLE}")
}

fn passes_for_one(function: &Function) -> String {
    let mut passes = ONE_FUNCTION.to_string();
    if has_many_loops(function) {
        passes = passes.replace("loop-unroll<O3>", "loop-unroll<O3;no-runtime;no-partial>");
    }
    if is_huge(function) {
        passes = passes.replace(",gvn,", ",gvn<no-memdep>,early-cse<memssa>,");
    }
    passes
}

fn is_huge(function: &Function) -> bool {
    function.blocks.len() > MANY_BLOCKS || function.ops().count() > MANY_OPS
}

fn has_many_loops(function: &Function) -> bool {
    function.blocks.len() > MANY_LOOPS
        && Loops::of(function, &ControlFlow::of(function)).iter().count() > MANY_LOOPS
}
