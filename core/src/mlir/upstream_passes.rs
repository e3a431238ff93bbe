//! The upstream passes that a pipeline can name.
//!
//! They are those that apply to the dialects of a kernel's module. Registering all of MLIR's would
//! link 60 MB of passes for dialects that no kernel has.

use std::sync::Once;

use melior::pass::{arith, conversion, gpu, llvm, math, scf, transform, vector};

const REGISTRATIONS: &[fn()] = &[
    transform::register_canonicalizer,
    transform::register_composite_fixed_point_pass,
    transform::register_control_flow_sink,
    transform::register_cse,
    transform::register_inliner,
    transform::register_loop_invariant_code_motion,
    transform::register_mem_2_reg,
    transform::register_print_ir_pass,
    transform::register_print_op_stats,
    transform::register_remove_dead_values,
    transform::register_sccp,
    transform::register_sroa,
    transform::register_symbol_dce,
    transform::register_topological_sort,
    arith::register_arith_emulate_unsupported_floats,
    arith::register_arith_expand_ops_pass,
    arith::register_arith_int_range_narrowing,
    arith::register_arith_int_range_opts,
    arith::register_arith_unsigned_when_equivalent_pass,
    math::register_math_expand_ops_pass,
    math::register_math_extend_to_supported_types,
    math::register_math_sincos_fusion_pass,
    math::register_math_uplift_to_fma,
    scf::register_scf_for_loop_canonicalization,
    scf::register_scf_for_loop_peeling,
    scf::register_scf_for_loop_range_folding,
    scf::register_scf_for_to_while_loop,
    vector::register_lower_vector_multi_reduction,
    gpu::register_gpu_eliminate_barriers,
    llvm::register_nvvm_optimize_for_target_pass,
    conversion::register_lift_control_flow_to_scf,
    conversion::register_math_to_llvm,
    conversion::register_nvvm_to_llvm,
    conversion::register_scf_to_control_flow,
    conversion::register_vector_to_llvm,
];

pub(super) fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| REGISTRATIONS.iter().for_each(|register| register()));
}
