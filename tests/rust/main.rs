//! The tests that need the whole compiler. Their expectations are under `snapshots/`.

mod artifacts;
mod assembler;
mod classic;
mod context_managers;
mod cuda_lowerings;
mod embedding;
mod faulty_extensions;
mod language;
mod layers;
mod ptx;
mod ptxas;
mod run_time_arrays;
mod signatures;
mod structs;
mod support;
mod typing;
