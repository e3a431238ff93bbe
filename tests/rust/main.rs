//! The tests that need the whole compiler. Their expectations are under `snapshots/`.

mod analyses;
mod artifacts;
mod assembler;
mod classic;
mod context_managers;
mod cuda_lowerings;
mod domain_compilers;
mod drafts;
mod embedding;
mod faulty_extensions;
mod language;
mod launch_extensions;
mod layers;
mod mlir_text;
mod passes;
mod ptx;
mod ptxas;
mod registered_ops;
mod registered_passes;
mod run_time_arrays;
mod signatures;
mod structs;
mod support;
mod typing;
