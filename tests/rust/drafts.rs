//! The draft as a tool: its text, its serialised form and its verifier.

use treadle_jit::core::draft::{BlockId, Draft, Edge, Terminator};
use treadle_jit::core::prelude::*;
use treadle_jit::{CpuTarget, Specialization, Target, View, parse_signature, standard_compiler};

use crate::support::{classic_kernels, extended, kernel, sm_90, view};

fn lower(function: &FunctionRef, signature: &str, target: &dyn Target) -> Draft {
    let compiler = standard_compiler().unwrap();
    let types = parse_signature(&compiler, signature).unwrap().arguments;
    let typed = compiler.infer(function, &types, &Options::default(), target.info()).unwrap();
    typed.lower(Specialization::TYPICAL).unwrap()
}

#[test]
fn a_draft_survives_serde_and_compiles_to_the_same_code() {
    for (name, function, signature) in classic_kernels() {
        let draft = lower(&function, &signature, &sm_90());
        let read: Draft = serde_json::from_str(&serde_json::to_string(&draft).unwrap()).unwrap();
        read.verify().unwrap();
        assert_eq!(format!("{read:?}"), format!("{draft:?}"), "{name}");
        assert_eq!(sm_90().compile(&read).unwrap(), sm_90().compile(&draft).unwrap(), "{name}");
    }
}

#[test]
fn built_in_features_give_the_cpu_no_nvvm_op() {
    let source = "
def kernel(out):
    cuda.syncthreads()
    cuda.syncwarp()
    cuda.threadfence()
    cuda.nanosleep(1)
    cuda.cg.this_grid().sync()
    out[0] = cuda.syncthreads_count(out[0]) + cuda.shfl_up_sync(-1, out[1], 1) + cuda.laneid
    out[1] = cuda.ballot_sync(-1, out[0]) + cuda.match_any_sync(-1, out[1]) + cuda.activemask()";
    let text =
        |target: &dyn Target| format!("{:?}", lower(&kernel(source), "void(int32[::1])", target));
    assert!(text(&sm_90()).contains("nvvm"));
    assert!(!text(&CpuTarget).contains("nvvm"));
}

#[test]
fn a_view_names_the_passes_that_ran() {
    let kernel = extended("\ndef kernel(out):\n    out[0] = 1", |_| {});
    let of = |name: &str| view(&kernel, "void(int64[::1])", name.parse::<View>().unwrap());
    assert_eq!(of("draft").unwrap(), of("draft:hidden_parameters").unwrap());
    assert!(of("draft").unwrap().contains("store %0, 1i64"));
    assert!(of("draft:nothing").unwrap_err().message.contains("lowering, contract"));
}

#[test]
fn the_verifier_finds_each_kind_of_fault() {
    let source = "
def kernel(out, n):
    if n > 0:
        out[0] = out[1] * n
    out[2] = n";
    let sound = lower(&kernel(source), "void(int64[::1], int64)", &sm_90());
    fn product(draft: &mut Draft) -> &mut Op {
        let mut ops = draft.functions[0].blocks.iter_mut().flat_map(|block| &mut block.ops);
        ops.find(|op| matches!(op.kind, OpKind::Int(IntOp::Mul, _))).unwrap()
    }
    type Damage = fn(&mut Draft);
    let faults: [(Damage, &str); 8] = [
        (|d| product(d).operands[1] = Register::float(Scalar::F64, 1.0), "cannot take [I64, F64]"),
        (|d| product(d).operands.truncate(1), "cannot take [I64] and give [I64]"),
        (|d| product(d).operands[0] = product(d).results[0], "used before the op that defines it"),
        (|d| product(d).results[0] = product(d).operands[1], "defined twice"),
        (
            |d| {
                let inner = product(d).results[0];
                let last = d.functions[0].blocks.last_mut().unwrap();
                last.ops.last_mut().unwrap().operands[1] = inner;
            },
            "outside the branch",
        ),
        (
            |d| d.functions[0].blocks[1].terminator = Terminator::Jump(BlockId(9).into()),
            "to no block",
        ),
        (
            |d| {
                d.functions[0].blocks[1].terminator =
                    Terminator::Jump(Edge::new(BlockId(2), &[true.into()]))
            },
            "passes [Bool] to a block that takes []",
        ),
        (
            |d| d.functions[0].blocks[1].terminator = Terminator::Raise(7, vec![]),
            "cannot end in this way",
        ),
    ];
    sound.verify().unwrap();
    for (damage, expected) in faults {
        let mut draft = sound.clone();
        damage(&mut draft);
        let error = draft.verify().unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
}
