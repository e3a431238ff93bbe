//! Decides which multiplications fuse with an addition into one `fma`, which rounds once.
//!
//! A product fuses if its only use, perhaps negated, is an addition or a subtraction. So no value
//! is seen both rounded and unrounded, and code that recovers a product's rounding error is left
//! alone. Of two such products in one sum, the left one fuses. Back ends fuse nothing themselves.
//!
//! The pass runs on the draft as lowered. Simplifying first would make the uses, and so the bits of
//! the result, depend on what a variant knows and on which checks are compiled in.

use rustc_hash::FxHashMap;
use treadle_core::draft::{
    Attribute, Effects, Function, GenericOp, Op, OpKind, Register, Registers, Rewriter, Writer,
};
use treadle_core::{PassContext, Result};
use treadle_runtime::size::FloatOp;

/// The option that allows contraction.
pub const FMA: &str = "fma";

pub fn run(writer: &mut Writer, context: &PassContext<'_>) -> Result<()> {
    // With `fastmath`, LLVM fuses and reassociates as it likes.
    if writer.draft.options.fastmath || !context.compiler.is_on(FMA) {
        return Ok(());
    }
    for index in 0..writer.draft.functions.len() {
        let function = &writer.draft.functions[index];
        if function.ops().any(|op| factors(op).is_some()) {
            let copies = copies(function);
            let uses = count_uses(function, &copies);
            let mut contraction = Contraction { uses, products: FxHashMap::default() };
            writer.rewrite_replacing(index, copies, &mut contraction)?;
        }
    }
    Ok(())
}

/// With both `fastmath` and `fma=False`, gives sums every fast flag but `contract`. Other passes
/// cannot evaluate the ops that this writes, so it runs after them.
pub fn restrain_fastmath(writer: &mut Writer, context: &PassContext<'_>) -> Result<()> {
    if !writer.draft.options.fastmath || context.compiler.is_on(FMA) {
        return Ok(());
    }
    let flags = Attribute::Mlir("#arith.fastmath<reassoc,nsz,arcp,afn>".into());
    for index in 0..writer.draft.functions.len() {
        writer.rewrite(index, &mut |writer: &mut Writer, op: &Op| {
            let name = match op.kind {
                OpKind::Float(FloatOp::Add) => "arith.addf",
                OpKind::Float(FloatOp::Sub) => "arith.subf",
                _ => return Ok(writer.push_copy(op)),
            };
            let sum = GenericOp::new(name).attribute("fastmath", flags.clone());
            let sum = sum.result(op.results[0].scalar()).effects(Effects::Pure);
            Ok(writer.generic(sum, &op.operands))
        })?;
    }
    Ok(())
}

/// The factors of a multiplication, or of a division that is exactly one.
fn factors(op: &Op) -> Option<[Register; 2]> {
    match (&op.kind, op.operands.as_slice()) {
        (OpKind::Float(FloatOp::Mul), &[a, b]) => Some([a, b]),
        (OpKind::Float(FloatOp::Div), &[a, b]) => Some([a, exact_reciprocal(b)?]),
        _ => None,
    }
}

/// The reciprocal of a constant power of two, if its type holds that.
fn exact_reciprocal(divisor: Register) -> Option<Register> {
    const FRACTION: u64 = (1 << (f64::MANTISSA_DIGITS - 1)) - 1;
    let value = divisor.as_float().filter(|x| x.is_normal() && x.to_bits() & FRACTION == 0)?;
    let reciprocal = Register::float(divisor.scalar(), value.recip());
    (reciprocal.as_float() == Some(value.recip())).then_some(reciprocal)
}

/// The float parameters of the blocks that have one incoming edge, each with the register that it
/// copies. They are left where a constant has ruled out one side of an `if`.
fn copies(function: &Function) -> FxHashMap<Register, Register> {
    let mut incoming = vec![vec![]; function.blocks.len()];
    for edge in function.blocks.iter().flat_map(|block| block.terminator.edges()) {
        incoming[edge.target.0].push(&edge.arguments);
    }
    let mut sources = FxHashMap::default();
    for (block, incoming) in function.blocks.iter().zip(incoming) {
        if let [arguments] = incoming[..] {
            let pairs = block.parameters.iter().copied().zip(arguments.iter().copied());
            sources.extend(pairs.filter(|(parameter, _)| parameter.scalar().is_float()));
        }
    }
    // Copies can form a cycle in unreachable blocks, hence the bound.
    let original = |copy| {
        let chain = std::iter::successors(Some(copy), |copy| sources.get(copy).copied());
        chain.take(sources.len() + 1).last().unwrap_or(copy)
    };
    sources.keys().map(|&copy| (copy, original(copy))).collect()
}

/// How often each float is read, directly or through its copies.
fn count_uses(
    function: &Function,
    copies: &FxHashMap<Register, Register>,
) -> FxHashMap<Register, i32> {
    let mut uses = FxHashMap::default();
    let reads = function.blocks.iter().flat_map(|block| block.reads());
    for register in reads.filter(|register| register.scalar().is_float()) {
        *uses.entry(*copies.get(&register).unwrap_or(&register)).or_default() += 1;
    }
    // The edge that makes a copy is no use.
    for &original in copies.values() {
        *uses.entry(original).or_default() -= 1;
    }
    uses
}

struct Contraction {
    /// Keyed by the registers of the old function.
    uses: FxHashMap<Register, i32>,
    /// The factors of each product that has one use, keyed by its new register.
    products: FxHashMap<Register, [Register; 2]>,
}

impl Contraction {
    /// Writes `left + right` or `left - right` as one op, if either is a product that may fuse.
    fn fuse(&self, writer: &mut Writer, op: &Op) -> Option<Register> {
        let (OpKind::Float(sum @ (FloatOp::Add | FloatOp::Sub)), &[left, right]) =
            (&op.kind, op.operands.as_slice())
        else {
            return None;
        };
        let mut signed = |term| if *sum == FloatOp::Sub { writer.negate(term) } else { term };
        let operands = match (self.products.get(&left), self.products.get(&right)) {
            (Some(&[a, b]), _) => [a, b, signed(right)],
            (None, Some(&[a, b])) => [signed(a), b, left],
            (None, None) => return None,
        };
        Some(writer.float(FloatOp::MulAdd, &operands))
    }
}

impl Rewriter for Contraction {
    fn op(&mut self, writer: &mut Writer, op: &Op) -> Result<Registers> {
        if let Some(fused) = self.fuse(writer, op) {
            return Ok(Registers::from_slice(&[fused]));
        }
        let results = writer.push_copy(op);
        let product = match op.kind {
            OpKind::Float(FloatOp::Neg) => {
                self.products.get(&op.operands[0]).map(|&[a, b]| [writer.negate(a), b])
            }
            _ => factors(op),
        };
        if let Some(factors) = product
            && self.uses.get(&op.results[0]) == Some(&1)
            && results[0].bits().is_none()
        {
            self.products.insert(results[0], factors);
        }
        Ok(results)
    }
}
