//! Replaces a draft's abstract ops, and states the kernel's launch bounds.

use std::collections::{HashMap, HashSet};

use treadle_core::Result;
use treadle_core::draft::{
    Attribute, Attributes, Draft, Effects, GenericOp, GlobalContents, Op, OpKind, Register,
    Registers, Rewriter, Terminator, Writer,
};
use treadle_core::ir::{Diagnostic, ErrorKind};
use treadle_core::mlir::Flavor;
use treadle_runtime::size::Sign;
use treadle_runtime::{Hidden, Scalar};

use crate::architecture::Architecture;
use crate::local_atomics::{self, Locality};
use crate::raise::{Handler, trap};
use crate::{differences, fastmath, loop_bounds, printf, private_memory};

/// A dynamic `alloca` aligned to less assembles, and then faults on the GPU.
const FRAME_ALIGN: u64 = 16;

const FIRST_CHIP_WITH_CLUSTERS: u32 = 90;

/// The size of a module's constant memory.
const CONSTANT_BANK_BYTES: u64 = 64 * 1024;

/// The draft with only ops that MLIR has.
pub fn expand(draft: &Draft, architecture: Architecture, flavor: Flavor) -> Result<Draft> {
    let is_launched = flavor == Flavor::Gpu;
    let mut writer = Writer::new(draft.clone());
    let local_atomics = &local_atomics::find(draft, is_launched);
    for (index, function) in draft.functions.iter().enumerate() {
        let handler = is_launched.then(|| Handler::of(function));
        let differences = differences::find(function);
        let mut expander = Expander {
            architecture,
            handler,
            local_atomics,
            differences,
            distances: HashSet::new(),
            mask_reads: 0,
        };
        writer.rewrite(index, &mut expander)?;
        expander.handler.map_or(Ok(()), |handler| handler.finish(&mut writer))?;
    }
    if is_launched {
        private_memory::expand(&mut writer, draft)?;
    }
    writer.draft.functions.iter_mut().for_each(loop_bounds::keep_exclusive);
    writer.draft.constant_bank = within_constant_bank(draft);
    if draft.cluster_shape().is_some() && architecture.chip < FIRST_CHIP_WITH_CLUSTERS {
        let problem = "clusters of blocks need compute capability 9.0 or later";
        return Err(draft.blame_user(Default::default(), ErrorKind::Unsupported, problem));
    }
    if is_launched && let Some(kernel) = writer.draft.functions.first_mut() {
        kernel.attributes.extend(launch_bounds(draft, architecture));
    }
    Ok(writer.draft)
}

struct Expander<'a> {
    architecture: Architecture,
    /// None in a function that foreign code calls, which has no error record and so traps.
    handler: Option<Handler>,
    local_atomics: &'a HashMap<Register, Locality>,
    differences: HashSet<Register>,
    /// What they have become. LLVM no longer knows that these are not negative.
    distances: HashSet<Register>,
    mask_reads: usize,
}

impl Expander<'_> {
    /// LLVM would hoist the intrinsic out of two arms that both have it, and so change its result.
    /// It cannot merge pieces of assembly that differ.
    fn active_mask(&mut self, writer: &mut Writer) -> Registers {
        self.mask_reads += 1;
        let text = format!("activemask.b32 $0; // read {}", self.mask_reads);
        writer.generic(GenericOp::inline_assembly(&text, "=r").result(Scalar::I32), &[])
    }
}

impl Rewriter for Expander<'_> {
    fn op(&mut self, writer: &mut Writer, op: &Op) -> Result<Registers> {
        Ok(match &op.kind {
            OpKind::Frame(align) if !writer.draft.specialization.scratch => {
                Registers::from_slice(&[stack_frame(writer, op.operands[0], *align)])
            }
            OpKind::Atomic(atomic)
                if let Some(&locality) = self.local_atomics.get(&op.results[0]) =>
            {
                let old = local_atomics::update(writer, *atomic, &op.operands, locality)?;
                Registers::from_slice(&[old])
            }
            OpKind::Convert(sign)
                if op.operands[0].scalar().is_float() && op.results[0].scalar().is_integer() =>
            {
                let whole = saturate(writer, op.operands[0], *sign, op.results[0].scalar());
                Registers::from_slice(&[whole])
            }
            OpKind::Int(..) if self.differences.contains(&op.results[0]) => {
                let distance = differences::absolute(writer, op.operands[0]);
                self.distances.insert(distance);
                Registers::from_slice(&[distance])
            }
            OpKind::Convert(Sign::Signed) if self.distances.contains(&op.operands[0]) => {
                writer.push_copy(&Op { kind: OpKind::Convert(Sign::Unsigned), ..op.clone() })
            }
            OpKind::Allocated(_) => Registers::new(),
            OpKind::Generic(generic)
                if &*generic.name == "gpu.printf"
                    && let Some(Attribute::Str(format)) = generic.get("format") =>
            {
                printf::call(writer, format, &op.operands);
                Registers::new()
            }
            OpKind::Generic(generic)
                if generic.get("intrin")
                    == Some(&Attribute::Str("llvm.nvvm.activemask".into())) =>
            {
                self.active_mask(writer)
            }
            OpKind::External(symbol, _) if writer.draft.options.fastmath => {
                fastmath::call(writer, symbol, op, self.architecture)
            }
            _ => writer.push_copy(op),
        })
    }

    fn terminator(&mut self, writer: &mut Writer, terminator: Terminator) -> Result<()> {
        match (terminator, &mut self.handler) {
            (Terminator::Raise(site, values), Some(handler)) => {
                handler.enter(writer, site, &values)
            }
            (Terminator::Raise(..), None) => {
                trap(writer);
                writer.terminate(Terminator::Unreachable);
            }
            (other, _) => writer.terminate(other),
        }
        Ok(())
    }
}

/// A hidden parameter of the function being written.
pub fn hidden(writer: &Writer, which: Hidden) -> Result<Register> {
    writer.function().hidden(&writer.draft.plan, which).ok_or_else(|| {
        Diagnostic::new(ErrorKind::Backend, format!("the launch plan lacks its {which:?}"))
    })
}

fn stack_frame(writer: &mut Writer, bytes: Register, align: u64) -> Register {
    let alloca = GenericOp::new("llvm.alloca")
        .attribute("elem_type", Attribute::Mlir("i8".into()))
        .attribute("alignment", Attribute::Int(Scalar::I64, align.max(FRAME_ALIGN) as i64))
        .result(Scalar::Pointer)
        .effects(Effects::Reads);
    let frame = writer.generic(alloca, &[bytes])[0];
    writer.generic(GenericOp::new("llvm.intr.lifetime.start").effects(Effects::Writes), &[frame]);
    frame
}

/// Converts a float to an integer as the GPU's instruction does. LLVM's own conversion gives poison
/// out of range, which would spread.
fn saturate(writer: &mut Writer, value: Register, sign: Sign, to: Scalar) -> Register {
    let (source, float) =
        if value.scalar() == Scalar::F64 { ("d", Scalar::F64) } else { ("f", Scalar::F32) };
    let (target, integer) = match (to, sign) {
        (Scalar::I64, Sign::Signed) => ("ll", to),
        (Scalar::I64, Sign::Unsigned) => ("ull", to),
        (Scalar::I32, Sign::Unsigned) => ("ui", to),
        _ => ("i", Scalar::I32),
    };
    let value = writer.cast(value, sign, float);
    let convert = GenericOp::intrinsic(&format!("llvm.nvvm.{source}2{target}.rz"), 1);
    let whole = writer.generic(convert.result(integer).effects(Effects::Pure), &[value])[0];
    writer.cast(whole, sign, to)
}

/// The globals that get constant memory. Those that do not fit stay in global memory.
fn within_constant_bank(draft: &Draft) -> Vec<usize> {
    let mut room = CONSTANT_BANK_BYTES;
    let fits = |index: &usize| {
        let global = &draft.globals[*index];
        let GlobalContents::Constant(bytes) = &global.contents else { return false };
        let padded = (bytes.len().max(1) as u64).next_multiple_of(global.align);
        room.checked_sub(padded).inspect(|&left| room = left).is_some()
    };
    draft.constant_bank.iter().copied().filter(fits).collect()
}

/// PTX cannot state both an exact and a largest block, so the author's bound wins.
fn launch_bounds(draft: &Draft, architecture: Architecture) -> Attributes {
    let options = &draft.options;
    let signed = |count: u32| i32::try_from(count).unwrap_or(i32::MAX);
    let threads = match (options.max_threads_per_block, draft.specialization.block) {
        (Some(most), _) => Some(("nvvm.maxntid", Attribute::Sizes(vec![signed(most)]))),
        (None, Some(block)) => Some(("nvvm.reqntid", Attribute::Sizes(block.map(signed).into()))),
        (None, None) => None,
    };
    let cluster = draft
        .cluster_shape()
        .map(|shape| ("nvvm.cluster_dim", Attribute::Sizes(shape.map(signed).into())));
    // Nor can it state both an exact and a largest cluster.
    let bounds_clusters = architecture.chip >= FIRST_CHIP_WITH_CLUSTERS && cluster.is_none();
    let counts = [
        ("nvvm.maxnreg", options.max_registers),
        ("nvvm.minctasm", options.min_blocks_per_multiprocessor),
        ("nvvm.cluster_max_blocks", options.max_blocks_per_cluster.filter(|_| bounds_clusters)),
    ];
    let counts = counts.into_iter().filter_map(|(name, count)| {
        Some((name, Attribute::Int(Scalar::I32, signed(count?).into())))
    });
    threads
        .into_iter()
        .chain(cluster)
        .chain(counts)
        .map(|(name, value)| (name.into(), value))
        .collect()
}
