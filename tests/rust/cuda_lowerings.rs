//! The CUDA intrinsics on a GPU: their MLIR and their errors are snapshots, and all assemble.

use treadle_jit::builtins::NumberType;
use treadle_jit::core::{Operand, Stage, Typing};
use treadle_jit::{Options, Target, standard_compiler};

use crate::ptxas::{Build, CHIPS, assert_has, kernel};
use crate::support::snapshot;

/// Snapshots the MLIR of a kernel of one array `x`, and looks for instructions in its PTX.
#[track_caller]
fn check(name: &str, array: &str, body: &str, instructions: &[&str]) {
    let (kernel, signature) = (kernel("x", body), format!("void({array})"));
    for chip in CHIPS {
        assert_has(&Build { chip, ..Build::default() }.ptx(&kernel, &signature), instructions);
    }
    let build = Build::default();
    let draft = build.lower(&kernel, &signature).unwrap();
    snapshot("cuda", name, &build.target().render(&draft, Stage::Mlir).unwrap());
}

#[test]
fn thread_ids() {
    let body = "x[cuda.grid(1)] = cuda.gridsize(1) + cuda.threadIdx.y + cuda.laneid";
    check("thread_ids", "int32[::1]", body, &["%nctaid.x", "%tid.y", "%laneid"]);
}

#[test]
fn barriers() {
    let body = "cuda.syncthreads()
x[0] = cuda.syncthreads_count(x[1])
x[1] = cuda.syncthreads_and(x[2])
x[2] = cuda.syncthreads_or(x[3])
cuda.threadfence_block()
cuda.threadfence()
cuda.threadfence_system()
cuda.nanosleep(100)";
    let instructions = [
        "bar.sync",
        "bar.red.popc",
        "bar.red.and",
        "bar.red.or",
        "membar.cta",
        "membar.gl",
        "membar.sys",
        "nanosleep.u32",
    ];
    check("barriers", "int32[::1]", body, &instructions);
}

#[test]
fn grid_barrier() {
    let instructions = ["atom.global.add", "ld.volatile.global", "membar.gl"];
    check("grid_barrier", "int32[::1]", "cuda.cg.this_grid().sync()", &instructions);
}

#[test]
fn shuffles() {
    let body = "x[0] = cuda.shfl_down_sync(0xFFFFFFFF, x[1], 4)";
    check("shuffle", "float64[::1]", body, &["shfl.sync.down.b32"]);
}

#[test]
fn votes_and_matches() {
    let body = "mask = cuda.activemask()
cuda.syncwarp(mask)
x[0] = cuda.all_sync(mask, x[0])
x[1] = cuda.any_sync(mask, x[1])
x[2] = cuda.eq_sync(mask, x[2])
x[3] = cuda.ballot_sync(mask, x[3]) & cuda.lanemask_lt()
x[4], x[5] = cuda.match_all_sync(mask, x[4])";
    let instructions = [
        "activemask.b32",
        "bar.warp.sync",
        "vote.sync.all",
        "vote.sync.any",
        "vote.sync.uni",
        "vote.sync.ballot",
        "match.any.sync.b32",
    ];
    check("votes_and_matches", "int32[::1]", body, &instructions);
}

#[test]
fn each_arm_reads_its_own_active_mask() {
    let body = "i = cuda.grid(1)\nx[i] = cuda.activemask() if i % 2 else cuda.activemask()";
    let ptx = Build::default().ptx(&kernel("x", body), "void(uint32[::1])");
    assert_eq!(ptx.matches("activemask.b32").count(), 2);
}

#[test]
fn atomics() {
    check(
        "atomic_add",
        "float32[:, ::1]",
        "cuda.atomic.add(x, (1, 2), 3)",
        &["atom.global.add.f32"],
    );
    check("atomic_nanmax", "float64[::1]", "cuda.atomic.nanmax(x, 0, x[1])", &[".cas.b64"]);
}

#[test]
fn cache_hints() {
    check("cache_hints", "float32[::1]", "cuda.stwt(x, 0, cuda.ldcs(x, 1))", &["ld.cs", "st.wt"]);
}

#[test]
fn libdevice_outputs() {
    check("libdevice", "float32[::1]", "x[0], x[1] = cuda.libdevice.modff(x[2])", &["cvt.rzi"]);
}

#[test]
fn printing() {
    check("print", "float32[::1]", "print('5%', x[0], (x.size, x[1] > 0))", &["vprintf"]);
}

#[test]
fn errors() {
    let calls = [
        "cuda.grid(x.size)",
        "cuda.threadIdx.w",
        "cuda.atomic.add(x, 0, 1)",
        "cuda.atomic.xor(x, (0, 0), 1)",
        "cuda.shfl_sync(1.0, 1, 1)",
        "cuda.shfl_sync(1, x, 1)",
        "cuda.any_sync(1, 0.5)",
        "cuda.float32x3(1, 2)",
    ];
    let lower = |call| Build::default().lower(&kernel("x", call), "void(float32[:, ::1])");
    snapshot(
        "cuda",
        "errors",
        &calls.map(|call| lower(call).unwrap_err().to_string()).join("\n\n"),
    );
}

/// Assembles, for each type of array `x`, all the statements that can be compiled with it.
fn assemble_where_typed(statements: &[String]) {
    let mut unused: Vec<_> = statements.iter().collect();
    for number in NumberType::ALL {
        let signature = format!("void({number}[::1])");
        let compiles = |line: &&str| Build::default().lower(&kernel("x", line), &signature).is_ok();
        let body: Vec<_> = statements.iter().map(String::as_str).filter(compiles).collect();
        unused.retain(|line| !body.contains(&line.as_str()));
        for chip in CHIPS {
            Build { chip, ..Build::default() }.ptx(&kernel("x", &body.join("\n")), &signature);
        }
    }
    assert!(unused.is_empty(), "no type compiles {unused:?}");
}

#[test]
fn intrinsics_assemble_for_every_type() {
    let families = [
        ("popc clz ffs brev cbrt", "x[1]"),
        ("fma selp", "x[1], x[2], x[3]"),
        ("shfl_sync shfl_up_sync shfl_down_sync shfl_xor_sync", "-1, x[1], 2"),
        ("match_any_sync", "-1, x[1]"),
        ("ldca ldcg ldcs ldlu ldcv", "x, 1"),
        ("atomic.add atomic.sub atomic.and_ atomic.or_ atomic.xor atomic.exch", "x, 1, x[2]"),
        ("atomic.inc atomic.dec atomic.min atomic.max atomic.nanmin atomic.nanmax", "x, 1, x[2]"),
        ("atomic.cas", "x, 1, x[2], x[3]"),
        ("atomic.compare_and_swap", "x, x[2], x[3]"),
    ];
    let calls = families.into_iter().flat_map(|(names, arguments)| {
        names.split(' ').map(move |name| format!("cuda.{name}({arguments})"))
    });
    let stores = ["cg", "cs", "wb", "wt"].into_iter().cycle();
    let statements = calls.zip(stores).map(|(call, hint)| format!("cuda.st{hint}(x, 0, {call})"));
    assemble_where_typed(&statements.collect::<Vec<_>>());
}

/// Assembles a kernel that prints the result of every function in a namespace.
fn assemble_namespace(prefix: &str, number: NumberType, least_count: usize) {
    let (compiler, options) = (standard_compiler().unwrap(), Options::default());
    let typing = Typing::new(&compiler, &options, Build::default().target().info());
    let call = |name: &str| {
        let takes = |count| typing.call(name, &vec![Operand::from(number.ty()); count]).is_ok();
        let arguments = &["x[0]", "x[1]", "x[2]", "x[3]"][..(1..=4).find(|&n| takes(n)).unwrap()];
        format!("print({name}({}))", arguments.join(", "))
    };
    let lines: Vec<_> = compiler.symbols().filter(|n| n.starts_with(prefix)).map(call).collect();
    assert!(lines.len() >= least_count);
    for (some, chip) in lines.chunks(40).zip(CHIPS.into_iter().cycle()) {
        let kernel = kernel("x", &some.join("\n"));
        Build { chip, ..Build::default() }.ptx(&kernel, &format!("void({number}[::1])"));
    }
}

#[test]
fn half_precision_assembles() {
    assemble_namespace("cuda.fp16.", NumberType::F16, 30);
}

#[test]
fn libdevice_assembles() {
    assemble_namespace("cuda.libdevice.", NumberType::F64, 300);
}
