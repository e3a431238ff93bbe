//! The public analyses, asked about the values that a kernel stores.

use treadle_jit::core::analysis::{
    ControlFlow, Definitions, Liveness, Loops, Provenance, Ranges, Root, Uniformities,
};
use treadle_jit::core::draft::{Draft, Function};
use treadle_jit::core::prelude::*;
use treadle_jit::{Specialization, Target, parse_signature, standard_compiler};

use crate::support::{kernel, sm_90};

/// The simplified draft of a kernel that takes two arrays and an integer.
fn simplified(body: &str) -> Draft {
    let (compiler, function) =
        (standard_compiler().unwrap(), kernel(&format!("\ndef kernel(out, a, n):{body}")));
    let types =
        parse_signature(&compiler, "void(int64[::1], int64[::1], int64)").unwrap().arguments;
    let typed = compiler.infer(&function, &types, &Options::default(), sm_90().info()).unwrap();
    let mut found = None;
    let mut keep = |pass: &str, draft: &Draft| {
        found = found.take().or_else(|| (pass == "simplify").then(|| draft.clone()))
    };
    typed.lower_observed(Specialization::TYPICAL, &mut keep).unwrap();
    found.unwrap()
}

/// The address and the value of each store, by source line.
fn stores(draft: &Draft) -> Vec<[Register; 2]> {
    let mut all: Vec<_> = draft.ops().filter(|op| matches!(op.kind, OpKind::Store(_))).collect();
    all.sort_by_key(|op| draft.location(op.origin).line);
    all.iter().map(|op| [op.operands[0], op.operands[1]]).collect()
}

fn loops(function: &Function) -> (ControlFlow, Loops) {
    let flow = ControlFlow::of(function);
    let loops = Loops::of(function, &flow);
    (flow, loops)
}

#[test]
fn uniformity_follows_data_and_control() {
    let draft = simplified(
        "
    t = cuda.threadIdx.x
    out[0] = n * cuda.gridDim.x
    out[1] = n + cuda.blockIdx.x
    out[2] = 1 if t < 4 else n
    out[3] = cuda.syncthreads_count(t)
    for k in range(n):
        if t < k:
            out[4] = k
    last = 0
    while last < t:
        last += 1
    out[5] = last
    out[6] = a[0]",
    );
    let (flow, loops) = loops(&draft.functions[0]);
    let known = Uniformities::of(&draft.functions[0], &flow, &loops, true);
    let found: Vec<_> = stores(&draft).iter().map(|[_, value]| known.get(*value)).collect();
    use Uniformity::*;
    assert_eq!(found, [Grid, Block, Thread, Block, Grid, Thread, Thread]);
}

#[test]
fn loops_nest() {
    let draft = simplified(
        "
    for i in range(n):
        for j in range(i):
            out[j] = i
    for i in range(n):
        out[i] = 0",
    );
    let (_, loops) = loops(&draft.functions[0]);
    let inner = loops.iter().find(|found| found.parent.is_some()).unwrap();
    let outer = loops.around(inner.parent.unwrap()).unwrap();
    assert_eq!((loops.iter().count(), inner.is_innermost, outer.is_innermost), (3, true, false));
    assert!(inner.blocks.iter().all(|block| outer.blocks.contains(block)));
    assert_eq!(inner.exits(&draft.functions[0]).count(), 1);
}

#[test]
fn pointers_have_roots_and_integers_have_ranges() {
    let draft = simplified(
        "
    own = cuda.local.array(2, int64)
    own[0] = cuda.threadIdx.x % 8
    either = out if n else a
    either[0] = n",
    );
    let kernel = &draft.functions[0];
    let (provenance, ranges) =
        (Provenance::of(kernel, true), Ranges::of(kernel, draft.specialization));
    let [[own, lane], [either, n]] = stores(&draft)[..] else { panic!("{draft}") };
    assert_eq!(provenance.roots(own), [Root::Site(0)]);
    assert_eq!(provenance.roots(either).len(), 2);
    assert!([0, 2].iter().all(|&index| provenance.roots(either).contains(&Root::Parameter(index))));
    assert_eq!((ranges.interval(lane).low, ranges.interval(lane).high), (0, 7));
    assert_eq!(ranges.interval(n).high, i64::MAX);
}

#[test]
fn a_register_is_live_until_its_last_use() {
    let draft = simplified("\n    out[0] = n\n    a[0] = 1");
    let kernel = &draft.functions[0];
    let (flow, definitions) = (ControlFlow::of(kernel), Definitions::of(kernel));
    let (liveness, n) = (Liveness::of(kernel, &flow, &definitions), kernel.parameters()[4]);
    let &[(block, position)] = liveness.uses(n) else { panic!("{draft}") };
    assert!(liveness.is_live(n, (block, position)) && !liveness.is_live(n, (block, position + 1)));
}
