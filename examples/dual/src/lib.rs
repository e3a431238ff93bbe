//! Dual numbers for treadle kernels. `f(Dual(x, 1))` has the value `f(x)` and the slope `f'(x)`,
//! for any `f` written with operators and `math`.

mod boxing;
mod rules;
mod types;

use treadle_core::prelude::*;

pub use boxing::Dual;
pub use types::DualType;

/// The extension.
pub static DUAL_NUMBERS: Extension = Extension {
    name: "dual_numbers",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["math", "numbers"],
    install: |registry| {
        // Their dtype is a structured one, whose elements would otherwise be records.
        registry.overrides("records");
        types::install(registry);
        boxing::install(registry);
        rules::install(registry);
    },
};

inventory::submit!(&DUAL_NUMBERS);
treadle_plugin::export!(DUAL_NUMBERS);
