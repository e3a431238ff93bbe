//! NumPy in one thread: ufuncs, reductions, sorting, advanced indexing, and the functions that
//! make, join and view arrays. Most of those on arrays are [`routine`]s.

mod advanced_indexing;
mod axis_reductions;
mod calculus;
mod creation;
mod elementwise;
mod flat;
mod indices;
mod joining;
mod limits;
mod patterns;
mod predicates;
mod quantiles;
mod reductions;
pub mod routine;
mod selection;
mod sets;
mod sorting;
mod statistics;
mod ufuncs;
mod views;

use std::f64::consts;

use treadle_array::arguments::element_type;
use treadle_core::prelude::*;

pub use sorting::sorting_network;

/// The extension.
pub static NUMPY: Extension = Extension {
    name: "numpy",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "iterators", "math", "numbers", "tuples"],
    install,
};

inventory::submit!(&NUMPY);

fn install(registry: &mut Registry) {
    let constants =
        [("pi", consts::PI), ("e", consts::E), ("inf", f64::INFINITY), ("nan", f64::NAN)];
    for (name, value) in constants {
        registry.constant(&format!("numpy.{name}"), Constant::Float(value));
    }
    registry.constant("numpy.newaxis", Constant::None);
    registry.template(["numpy.dtype"], "numpy.dtype", |query| {
        Ok(Signature::constant(
            element_type(query.typing, &query.exactly::<1>()?[0])?.to_constant(),
        ))
    });
    ufuncs::install(registry);
    elementwise::install_operators(registry);
    creation::install(registry);
    flat::install(registry);
    indices::install(registry);
    reductions::install(registry);
    limits::install(registry);
    advanced_indexing::install(registry);
    axis_reductions::install(registry);
    calculus::install(registry);
    joining::install(registry);
    patterns::install(registry);
    predicates::install(registry);
    quantiles::install(registry);
    selection::install(registry);
    sets::install(registry);
    sorting::install(registry);
    statistics::install(registry);
    views::install(registry);
}
