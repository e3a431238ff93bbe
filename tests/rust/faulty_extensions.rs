//! An extension that breaks its contract gets an error that names it, and the process lives.

use std::sync::Arc;

use treadle_jit::builtins::NumberType;
use treadle_jit::core::prelude::*;
use treadle_jit::{Form, parse_signature, render, standard_compiler};

use crate::support::{kernel, sm_90, snapshot};

type Lowering = fn(&mut Builder<'_>, &Call) -> Result<Value>;

fn offer_probe(registry: &mut Registry, operation: &str, lowering: Lowering) {
    registry.define(
        ["cuda.probe"],
        operation,
        |_| Ok(Signature::returning(NumberType::I64)),
        lowering,
    );
}

type Install<'a> = &'a dyn Fn(&mut Registry);

/// The PTX of a kernel that calls `cuda.probe`, given some more extensions.
fn compile(extensions: &[(&str, Install<'_>)]) -> Result<String> {
    let mut compiler = Compiler::clone(&*standard_compiler()?);
    for (name, install) in extensions {
        compiler.install(name, "1.0", install)?;
    }
    let types = parse_signature(&compiler, "void(int64[::1])")?.arguments;
    let function = kernel("\ndef kernel(out):\n    out[0] = cuda.probe(out[1])");
    render(&Arc::new(compiler), &function, &types, &Options::default(), &sm_90(), Form::Ptx)
}

#[test]
fn each_fault_names_the_extension_and_the_users_line() {
    let faults: [(&str, Lowering); 7] = [
        ("wrong_type", |_, _| Ok(Value::none())),
        ("wrong_scalars", |_, call| call.returns([Register::float(Scalar::F32, 1.0)])),
        ("mixed_operands", |b, call| call.returns([b.add(call[0].register(), 1.5)])),
        ("panic", |_, _| panic!("on purpose")),
        ("unknown_op", |b, call| {
            call.returns(b.generic(GenericOp::new("arith.nonsense").result(Scalar::I64), &[]))
        }),
        ("invalid_op", |b, call| {
            call.returns(b.generic(
                GenericOp::new("arith.addf").result(Scalar::I64),
                &[call[0].register(); 2],
            ))
        }),
        ("escaped_register", |b, call| {
            let (positive, mut inner) = (b.compare(Relation::Gt, call[0].register(), 0), None);
            b.if_then(positive, |b| {
                inner = Some(b.mul(call[0].register(), 3));
                Ok(())
            })?;
            call.returns(inner)
        }),
    ];
    for (name, lowering) in faults {
        let error = compile(&[("faulty", &|registry| offer_probe(registry, "probe", lowering))])
            .unwrap_err();
        let text = error.to_string();
        assert!(text.contains("'faulty'") && text.contains("kernel.py:3"), "{text}");
        snapshot("faulty_extensions", name, &text);
    }
}

/// A type whose storage panics, and whose name does too if it is told to.
#[derive(Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
struct Fragile {
    has_name: bool,
}

#[typetag::serde(name = "fragile")]
impl TypeKind for Fragile {}

impl std::fmt::Display for Fragile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        assert!(self.has_name, "on purpose");
        f.write_str("fragile")
    }
}

impl Storage for Fragile {
    fn size_and_align(&self) -> (u64, u64) {
        (8, 8)
    }

    fn load(&self, _: &mut Builder<'_>, _: Register, _: u64) -> Result<Registers> {
        panic!("on purpose")
    }

    fn store(&self, _: &mut Builder<'_>, _: Register, _: u64, _: &Value) -> Result<()> {
        panic!("on purpose")
    }
}

#[test]
fn a_panic_in_a_storage_or_in_a_types_own_method_is_an_error() {
    let owner = |registry: &mut Registry| {
        registry.model(|_: &Fragile| Ok(Model::new().stored_as(Fragile { has_name: true })));
    };
    let loads = |registry: &mut Registry| {
        offer_probe(registry, "probe", |b, _| {
            let slot = b.stack_slot(8, 8);
            b.load_value(slot, &Fragile { has_name: true }.into(), None)
        });
    };
    let error = compile(&[("owner", &owner), ("user", &loads)]).unwrap_err().to_string();
    assert!(error.contains("'owner' panicked") && error.contains("kernel.py:3"), "{error}");
    let returns = |registry: &mut Registry| {
        registry.template(["cuda.probe"], "probe", |_| {
            Ok(Signature::returning(Fragile { has_name: false }))
        });
    };
    let error = compile(&[("owner", &owner), ("user", &returns)]).unwrap_err().to_string();
    assert!(error.contains("panicked: on purpose"), "{error}");
}

#[test]
fn a_clash_names_both_unless_one_overrides_the_other() {
    let first = |registry: &mut Registry| {
        offer_probe(registry, "first", |_, call| call.returns([1111.like(Scalar::I64)]))
    };
    let second = |registry: &mut Registry| {
        offer_probe(registry, "second", |_, call| call.returns([2222.like(Scalar::I64)]))
    };
    let error = compile(&[("first", &first), ("second", &second)]).unwrap_err();
    snapshot("faulty_extensions", "clash", &error.to_string());
    let overriding = |registry: &mut Registry| {
        second(registry);
        registry.overrides("first");
    };
    assert!(compile(&[("first", &first), ("second", &overriding)]).unwrap().contains("2222"));
    assert!(compile(&[("second", &overriding), ("first", &first)]).unwrap().contains("2222"));
}
