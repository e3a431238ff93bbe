//! Replaces the ops of the `gpu` and `nvvm` dialects, which third parties' lowerings and functions
//! given as MLIR text may use, with the back end's [own](super::threads). Nothing later sees them.

use std::borrow::Cow;

use treadle_core::Result;
use treadle_core::draft::{
    Attribute, Draft, Effects, FenceScope, GenericOp, Op, OpDeclaration, Register, Registers,
    Writer,
};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Geometry, IntOp, Sign};

use super::ambient::thread_number;
use super::threads::{FENCE, PRINT};
use super::{index_constant, unsupported};
use crate::abi::WARP_SIZE;

/// The draft with no op that only a GPU has.
pub fn translate(draft: &Draft) -> Result<Cow<'_, Draft>> {
    if !draft.ops().filter_map(Op::generic).any(needs_translation) {
        return Ok(Cow::Borrowed(draft));
    }
    let mut writer = Writer::new(draft.clone());
    for function in 0..draft.functions.len() {
        writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| match op
            .generic()
            .filter(|generic| needs_translation(generic))
        {
            Some(generic) => translate_op(writer, generic, op),
            None => Ok(writer.push_copy(op)),
        })?;
    }
    Ok(Cow::Owned(writer.draft))
}

/// The op's name, or that of the intrinsic that it calls less `llvm.`.
fn name_of(op: &GenericOp) -> &str {
    op.text("intrin").map_or(&op.name, |name| name.strip_prefix("llvm.").unwrap_or(name))
}

fn needs_translation(op: &GenericOp) -> bool {
    ["gpu.", "nvvm.", "llvm.inline_asm", "llvm.fence"]
        .iter()
        .any(|start| name_of(op).starts_with(start))
}

/// The case of an enum attribute: `down` of `#nvvm<shfl_kind down>`.
fn case<'a>(op: &'a GenericOp, attribute: &str) -> Option<&'a str> {
    let Attribute::Mlir(text) = op.get(attribute)? else { return None };
    text.trim_end_matches(['>', ' ']).rsplit([' ', '<']).next()
}

fn axis(name: &str) -> Option<u8> {
    (0..).zip(["x", "y", "z"]).find_map(|(axis, own)| (own == name).then_some(axis))
}

fn translate_op(writer: &mut Writer, generic: &GenericOp, op: &Op) -> Result<Registers> {
    let name = name_of(generic);
    if name == "llvm.inline_asm" {
        let advice = "register another lowering or expansion for the target 'cpu'";
        return Err(unsupported(writer, "inline PTX").note(advice));
    }
    if let Some(own) = own_op(generic, op) {
        let own = op.results.iter().fold(own, |own, result| own.result(result.ty()));
        return Ok(writer.generic(own, &op.operands));
    }
    let mut read = || {
        let (&[], &[result]) = (&op.operands[..], &op.results[..]) else { return None };
        let own = name.strip_prefix("nvvm.read.ptx.sreg.").or(name.strip_prefix("gpu."))?;
        let value = match own.split_once('.').and_then(|(own, last)| Some((own, axis(last)?))) {
            Some((own, axis)) => special(writer, own, Some(axis))?,
            None => special(writer, own, case(generic, "dimension").and_then(axis))?,
        };
        Some(match result.ty().as_scalar() {
            Some(scalar) => [writer.cast(value, Sign::Unsigned, scalar)][..].into(),
            None => {
                let cast = GenericOp::new("arith.index_cast").effects(Effects::Pure);
                writer.generic(cast.result(result.ty()), &[value])
            }
        })
    };
    read().ok_or_else(|| unsupported(writer, &format!("this use of the op '{name}'")))
}

/// The back end's op that does the same with the same operands, if there is one.
fn own_op(generic: &GenericOp, op: &Op) -> Option<GenericOp> {
    let of_kind = |name, attribute| {
        Some(
            GenericOp::new(name)
                .attribute("kind", Attribute::Str(case(generic, attribute)?.into())),
        )
    };
    let fence = |scope| {
        GenericOp::new(FENCE).declare(&OpDeclaration::new(Effects::Synchronizes).fences(scope))
    };
    Some(match (name_of(generic), op.operands.len(), op.results.len()) {
        ("gpu.barrier" | "nvvm.barrier" | "nvvm.barrier0", 0, 0) => GenericOp::new("cpu.barrier"),
        ("nvvm.barrier", 1, 1) => of_kind("cpu.barrier_vote", "reductionOp")?,
        ("nvvm.bar.warp.sync", 1, 0) => GenericOp::new("cpu.sync_warp"),
        ("nvvm.nanosleep", 1, 0) => GenericOp::new("cpu.sleep"),
        ("nvvm.shfl.sync", 4, 1) if generic.get("return_value_and_is_valid").is_none() => {
            of_kind("cpu.shuffle", "kind")?
        }
        ("nvvm.vote.sync", 2, 1) => of_kind("cpu.vote", "kind")?,
        ("nvvm.match.sync", 2, 1) if case(generic, "kind")? == "any" => {
            GenericOp::new("cpu.match_any")
        }
        ("nvvm.activemask", 0, 1) => GenericOp::new("cpu.active_mask"),
        ("nvvm.membar.cta", 0, 0) => fence(FenceScope::Block),
        ("nvvm.memory.barrier", 0, 0) if case(generic, "scope") == Some("cta") => {
            fence(FenceScope::Block)
        }
        ("nvvm.memory.barrier" | "nvvm.membar.gl" | "nvvm.membar.sys" | "llvm.fence", 0, 0) => {
            fence(FenceScope::Device)
        }
        ("gpu.printf", _, 0) => GenericOp::new(PRINT)
            .attribute("format", generic.get("format")?.clone())
            .effects(generic.effects),
        _ => return None,
    })
}

/// A special register, by the name that either dialect has for it.
fn special(writer: &mut Writer, name: &str, axis: Option<u8>) -> Option<Register> {
    let along = |writer: &mut Writer, geometry| Some(writer.geometry(geometry, axis?));
    let lane = |writer: &mut Writer| {
        let thread = thread_number(writer);
        writer.and(thread, WARP_SIZE as i64 - 1)
    };
    let lanes_from = |writer: &mut Writer, first: i64| {
        let lane = lane(writer);
        writer.int(IntOp::Shl, Register::int(Scalar::I32, first), lane)
    };
    Some(match name {
        "tid" | "thread_id" => along(writer, Geometry::Thread)?,
        "ctaid" | "block_id" => along(writer, Geometry::Block)?,
        "ntid" | "block_dim" => along(writer, Geometry::BlockSize)?,
        "nctaid" | "grid_dim" => along(writer, Geometry::GridSize)?,
        "global_id" => {
            let [block, size, thread] = [Geometry::Block, Geometry::BlockSize, Geometry::Thread]
                .map(|of| along(writer, of));
            let before = writer.mul(block?, size?);
            writer.add(before, thread?)
        }
        "warpsize" | "subgroup_size" => index_constant(WARP_SIZE),
        "laneid" | "lane_id" => lane(writer),
        "warpid" | "subgroup_id" => {
            let thread = thread_number(writer);
            writer.int(IntOp::DivUnsigned, thread, WARP_SIZE as i64)
        }
        "lanemask.eq" => lanes_from(writer, 1),
        "lanemask.ge" => lanes_from(writer, -1),
        "lanemask.gt" => lanes_from(writer, -2),
        "lanemask.lt" | "lanemask.le" => {
            let others = lanes_from(writer, if name == "lanemask.lt" { -1 } else { -2 });
            writer.not(others)
        }
        "smid" => index_constant(0),
        "nsmid" => index_constant(1),
        "clock" | "clock64" => {
            let read = GenericOp::intrinsic("llvm.readcyclecounter", 0).result(Scalar::I64);
            writer.generic(read, &[])[0]
        }
        _ => return None,
    })
}
