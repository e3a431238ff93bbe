//! Ops that an extension registers: passes and the checker know them by their declarations.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_jit::array::Array;
use treadle_jit::builtins::NumberType;
use treadle_jit::core::prelude::*;
use treadle_jit::{Form, Kernel, View};

use crate::support::{extended, run, run_checked, view};

const ONE_ARRAY: &str = "void(int64[::1])";

fn returns_int64(_: &Query<'_>) -> Resolved {
    Ok(Signature::returning(NumberType::I64))
}

/// A kernel that can call `cuda.probe(x)`: an op with this declaration, which doubles `x`.
fn with_probe(body: &str, declaration: OpDeclaration) -> Kernel {
    extended(&format!("\ndef kernel(out):{body}"), |registry| {
        registry.op("mine.probe", declaration);
        registry.expansion("mine.probe", |w, op| Ok([w.mul(op.operands[0], 2)][..].into()));
        registry.define(["cuda.probe"], "probe", returns_int64, |b, call| {
            let x = b.cast(call[0].register(), Sign::Signed, Scalar::I64);
            call.returns(b.generic(GenericOp::new("mine.probe").result(Scalar::I64), &[x]))
        });
    })
}

fn probes_after(pass: &str, kernel: &Kernel) -> usize {
    view(kernel, ONE_ARRAY, View::DraftAfter(pass.into())).unwrap().matches("mine.probe").count()
}

#[test]
fn effects_and_convergence_decide_what_is_merged_and_removed() {
    let body =
        "\n    x = out[0]\n    cuda.probe(x + 1)\n    out[0] = cuda.probe(x) + cuda.probe(x)";
    let pure = OpDeclaration::new(Effects::Pure);
    for (declaration, kept) in
        [(pure.clone(), 1), (pure.convergent(), 2), (OpDeclaration::new(Effects::Writes), 3)]
    {
        let kernel = with_probe(body, declaration);
        assert_eq!(probes_after("access", &kernel), kept);
        assert_eq!(run(&kernel, 1, &[5]).unwrap(), [20]);
    }
}

#[test]
fn a_loop_with_a_convergent_op_is_copied_only_under_a_uniform_test() {
    let body = "\n    first = cuda.probe(out[0])\n    for k in range(first, first + 2):\n        out[k] = cuda.probe(k)";
    let plain = OpDeclaration::new(Effects::Reads);
    let collective = plain.clone().convergent();
    let uniform = collective.clone().uniform(Uniformity::Block);
    for (declaration, probes) in [(plain, 3), (collective, 2), (uniform, 3)] {
        assert_eq!(probes_after("narrow_integers", &with_probe(body, declaration)), probes);
    }
}

/// A kernel that can call `cuda.fill(array, start, count)`, which sets elements to -1 in a way that
/// the checker cannot see into.
fn with_fill(body: &str) -> Kernel {
    extended(&format!("\ndef kernel(out):{body}"), |registry| {
        let access = DeclaredAccess::new(AccessKind::Write, 0, 8).repeated(1);
        registry.op("mine.fill", OpDeclaration::new(Effects::Writes).access(access));
        registry.expansion("mine.fill", |w, op| {
            let bytes = w.mul(op.operands[1], 8);
            let operands = [op.operands[0], Register::int(Scalar::I8, -1), bytes, false.into()];
            Ok(w.generic(GenericOp::intrinsic("llvm.memset.p0.i64", 4), &operands))
        });
        let typing = |query: &Query<'_>| {
            let (array, int64) = (query.exactly::<3>()?[0].ty.clone(), NumberType::I64.ty());
            Ok(Signature::returning(Type::none()).parameters([array, int64.clone(), int64]))
        };
        registry.define(["cuda.fill"], "fill", typing, |b, call| {
            let data = Array::open(b, &call[0])?.data;
            let start = b.offset(data, call[1].register(), 8);
            call.returns(b.generic(GenericOp::new("mine.fill"), &[start, call[2].register()]))
        });
    })
}

#[test]
fn the_checker_follows_declared_accesses() {
    let apart = with_fill("\n    cuda.fill(out, 2 * cuda.threadIdx.x, 2)");
    assert_eq!(run(&apart, 2, &[0; 5]).unwrap(), [-1, -1, -1, -1, 0]);
    assert_eq!(run_checked(&apart, 2, &[0; 5]).unwrap(), [-1, -1, -1, -1, 0]);
    let report = |body| run_checked(&with_fill(body), 2, &[0; 5]).unwrap_err().to_string();
    let race = report("\n    cuda.fill(out, cuda.threadIdx.x, 2)");
    assert!(race.contains("race") && race.contains("kernel.py:3"), "{race}");
    let beyond = report("\n    cuda.fill(out, 3 * cuda.threadIdx.x, 3)");
    assert!(beyond.contains("out-of-bounds"), "{beyond}");
    let unwritten = report(
        "\n    own = cuda.local.array(3, int64)\n    cuda.fill(own, 0, 2)\n    out[cuda.threadIdx.x] = own[2]",
    );
    assert!(unwritten.contains("'own'") && unwritten.contains("kernel.py:5"), "{unwritten}");
}

#[test]
fn a_declared_write_reaches_the_launch_plan() {
    let kernel = with_fill("\n    cuda.fill(out, 0, 1)");
    let overload = kernel.overload(
        &treadle_jit::Backend::cpu(),
        &treadle_jit::parse_signature(kernel.compiler(), ONE_ARRAY).unwrap().arguments,
    );
    let access = overload.unwrap().latest().plan.parameters[0].access.clone();
    assert!(matches!(access, treadle_jit::core::runtime::Access::Write(at) if at.line == 3));
}

#[test]
fn the_checker_follows_a_declared_fence() {
    let source = "
def kernel(out):
    if cuda.threadIdx.x == 0:
        out[1] = 7
        cuda.order()
        cuda.atomic.exch(out, 0, 1)
    else:
        while cuda.atomic.add(out, 0, 0) == 0:
            pass
        cuda.order()
        out[2] = out[1]";
    let with = |declaration| {
        extended(source, |registry| {
            registry.op("mine.order", declaration);
            registry.expansion("mine.order", |_, _| Ok(Registers::new()));
            let typing = |_: &Query<'_>| Ok(Signature::returning(Type::none()));
            registry.define(["cuda.order"], "order", typing, |b, call| {
                call.returns(b.generic(GenericOp::new("mine.order"), &[]))
            });
        })
    };
    let plain = OpDeclaration::new(Effects::Synchronizes);
    assert_eq!(
        run_checked(&with(plain.clone().fences(FenceScope::Device)), 2, &[0; 3]).unwrap(),
        [1, 7, 7]
    );
    assert!(run_checked(&with(plain), 2, &[0; 3]).unwrap_err().to_string().contains("race"));
}

#[test]
fn an_expansion_can_differ_by_target_and_use_other_ops() {
    let source = "
def kernel(out):
    t = cuda.threadIdx.x
    out[t] = t
    here = cuda.meet()
    out[2 + t] = out[1 - t] + here";
    let kernel = extended(source, |registry| {
        registry.op("mine.meet", OpDeclaration::new(Effects::Synchronizes).convergent());
        for (target, mark) in [("cpu", 100), ("cuda", 4321)] {
            registry.expansion_for(target, "mine.meet", move |w, _| {
                treadle_jit::cuda::ops::barrier(w);
                Ok([Register::int(Scalar::I64, mark)][..].into())
            });
        }
        registry.define(["cuda.meet"], "meet", returns_int64, |b, call| {
            call.returns(b.generic(GenericOp::new("mine.meet").result(Scalar::I64), &[]))
        });
    });
    assert_eq!(run_checked(&kernel, 2, &[0; 4]).unwrap(), [0, 1, 101, 100]);
    let ptx = view(&kernel, ONE_ARRAY, Form::Ptx).unwrap();
    assert!(ptx.contains("bar.sync") && ptx.contains("4321"), "{ptx}");
}

#[test]
fn a_faulty_expansion_is_blamed_at_the_users_line() {
    type Expansion = fn(&mut Writer, &Op) -> Result<Registers>;
    let faults: [(Option<Expansion>, &str); 5] = [
        (None, "has no expansion of mine.op for the cuda target"),
        (Some(|_, _| panic!("on purpose")), "panicked: on purpose"),
        (Some(|_, _| Ok(Registers::new())), "gives [] in place of [I64]"),
        (Some(|w, _| Ok([w.register(Scalar::I64)][..].into())), "outside the branch"),
        (Some(|w, op| Ok(w.push_copy(op))), "nest too deep"),
    ];
    for (expansion, expected) in faults {
        let kernel = extended("\ndef kernel(out):\n    out[0] = cuda.op()", |registry| {
            registry.op("mine.op", OpDeclaration::new(Effects::Pure));
            expansion.into_iter().for_each(|expansion| registry.expansion("mine.op", expansion));
            registry.define(["cuda.op"], "op", returns_int64, |b, call| {
                call.returns(b.generic(GenericOp::new("mine.op").result(Scalar::I64), &[]))
            });
        });
        let error = view(&kernel, ONE_ARRAY, Form::Ptx).unwrap_err().to_string();
        assert!(
            error.contains(expected) && error.contains("'mine'") && error.contains("kernel.py:3"),
            "{error}"
        );
    }
}

/// A value that is one register of an MLIR type.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Wrapped(String);

#[typetag::serde(name = "wrapped")]
impl TypeKind for Wrapped {}

impl fmt::Display for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("wrapped")
    }
}

/// A kernel that can call `cuda.pair(a, b)` to make a value of an MLIR type, and `cuda.second(pair)`.
fn with_pairs(body: &str, mlir: &'static str) -> Kernel {
    let (insert, extract) = match mlir.starts_with("vector") {
        true => ("vector.insert", "vector.extract"),
        false => ("llvm.insertvalue", "llvm.extractvalue"),
    };
    let at = |name: &str, index: usize| {
        let key = if name.starts_with("vector") { "static_position" } else { "position" };
        GenericOp::new(name)
            .attribute(key, Attribute::Mlir(format!("array<i64: {index}>").into()))
            .effects(Effects::Pure)
    };
    extended(&format!("\ndef kernel(out):{body}"), |registry| {
        registry
            .model(|ty: &Wrapped| Ok(Model::new().register("value", RegisterType::mlir(&ty.0))));
        let typing = move |_: &Query<'_>| Ok(Signature::returning(Wrapped(mlir.into())));
        registry.define(["cuda.pair"], "pair", typing, move |b, call| {
            let mut pair = Register::zero(RegisterType::mlir(mlir));
            for (index, item) in call.iter().enumerate() {
                let mut operands = [pair, item.register()];
                if insert == "vector.insert" {
                    operands.reverse();
                }
                pair = b.generic(at(insert, index).result(pair.ty()), &operands)[0];
            }
            call.returns([pair])
        });
        registry.define(["cuda.second"], "second", returns_int64, move |b, call| {
            call.returns(b.generic(at(extract, 1).result(Scalar::I64), &[call[0].register()]))
        });
        registry.define(["cuda.spilled"], "spilled", typing, |b, call| {
            let slot = b.stack_slot(16, 16);
            b.store_value(slot, &call[0], None)?;
            b.load_value(slot, &call.result, None)
        });
    })
}

#[test]
fn vectors_and_opaque_values_cross_branches_and_loops() {
    let body = "
    pair = cuda.pair(0, out[0])
    for k in range(out[1]):
        if k % 2:
            pair = cuda.pair(0, cuda.second(pair) + k)
    both = (pair, cuda.pair(0, -1))
    out[0] = cuda.second(both[out[2]])";
    for mlir in ["vector<2xi64>", "!llvm.struct<(i64, i64)>"] {
        let kernel = with_pairs(body, mlir);
        assert_eq!(run(&kernel, 1, &[10, 6, 0]).unwrap(), [19, 6, 0], "{mlir}");
        assert_eq!(run_checked(&kernel, 1, &[10, 6, 1]).unwrap(), [-1, 6, 1], "{mlir}");
        assert!(view(&kernel, ONE_ARRAY, Form::Ptx).unwrap().contains(".entry"));
    }
}

#[test]
fn a_vector_can_be_in_memory_but_an_opaque_value_cannot() {
    let body = "\n    out[0] = cuda.second(cuda.spilled(cuda.pair(1, out[1])))";
    assert_eq!(run(&with_pairs(body, "vector<2xi64>"), 1, &[0, 8]).unwrap(), [8, 8]);
    let error = run(&with_pairs(body, "!llvm.struct<(i64, i64)>"), 1, &[0, 8]).unwrap_err();
    assert!(error.to_string().contains("has no known size"), "{error}");
}
