//! Reads a function given as MLIR text into a draft.
//!
//! `scf` is lowered to branches, calls within the module are inlined, and each remaining op becomes
//! a draft op. Loads, stores and stack slots become the draft's own, so that the analyses and the
//! checker follow them. Most others become generic ops.

use melior::ir::attribute::{
    FlatSymbolRefAttribute, FloatAttribute, IntegerAttribute, StringAttribute,
};
use melior::ir::operation::{OperationLike, OperationRef};
use melior::ir::{self, BlockLike, BlockRef, Module, RegionLike, ValueLike};
use melior::pass::{PassManager, conversion};
use rustc_hash::FxHashMap;
use treadle_runtime::Scalar;

use super::context::with_context;
use crate::draft::{
    AccessKind, Attribute, BlockId, DeclaredAccess, Edge, Effects, GenericOp, MemoryAccess,
    OpDeclaration, OpKind, Register, RegisterType, Registers, Writer,
};

type Result<T> = std::result::Result<T, String>;

/// The alignment of a stack slot that states none.
const DEFAULT_ALIGN: u64 = 16;

/// Writes the body of the function with a name in some MLIR text, and gives its results.
pub(crate) fn inline_function(
    writer: &mut Writer,
    text: &str,
    name: &str,
    arguments: &[Register],
) -> Result<Registers> {
    with_context(|context, reports| {
        let failure =
            || reports.first().map_or("MLIR gave no reason".into(), |report| report.located());
        let mut module = Module::parse(context, text).ok_or_else(failure)?;
        let manager = PassManager::new(context);
        manager.add_pass(conversion::create_scf_to_control_flow());
        manager.run(&mut module).map_err(|_| failure())?;
        let functions = ops_of(module.body()).filter(|op| {
            op.name().as_string_ref().as_str().is_ok_and(|name| name.ends_with(".func"))
        });
        let functions = functions.filter_map(|op| Some((string(op, "sym_name")?, op))).collect();
        Importer { writer, functions, callers: vec![] }.call(name, arguments, None)
    })
}

fn ops_of<'c, 'a>(block: BlockRef<'c, 'a>) -> impl Iterator<Item = OperationRef<'c, 'a>> {
    std::iter::successors(block.first_operation(), |op| op.next_in_block())
}

fn name_of(op: OperationRef<'_, '_>) -> String {
    op.name().as_string_ref().as_str().unwrap_or_default().into()
}

fn string(op: OperationRef<'_, '_>, attribute: &str) -> Option<String> {
    Some(StringAttribute::try_from(op.attribute(attribute).ok()?).ok()?.value().into())
}

fn alignment(op: OperationRef<'_, '_>) -> Option<u64> {
    Some(IntegerAttribute::try_from(op.attribute("alignment").ok()?).ok()?.value() as u64)
}

fn type_of<'c>(value: impl ValueLike<'c>) -> RegisterType {
    RegisterType::mlir(&value.r#type().to_string())
}

/// MLIR's values and blocks are not hashable, so they are known by their addresses.
fn key<'c>(value: impl ValueLike<'c>) -> usize {
    value.to_raw().ptr as usize
}

struct Importer<'w, 'c, 'a> {
    writer: &'w mut Writer,
    functions: FxHashMap<String, OperationRef<'c, 'a>>,
    /// The functions being inlined, outermost first.
    callers: Vec<String>,
}

/// One inlining of a function.
#[derive(Default)]
struct Body<'c, 'a> {
    values: FxHashMap<usize, Register>,
    blocks: FxHashMap<usize, BlockId>,
    /// The blocks that have been jumped to but not yet written. Each is reached after its
    /// dominators, so its operands are known.
    pending: Vec<(BlockRef<'c, 'a>, BlockId)>,
    /// The block that returns jump to, and its parameters.
    exit: Option<(BlockId, Vec<Register>)>,
}

impl<'c, 'a> Importer<'_, 'c, 'a> {
    /// `results` are the types that a call within the module expects.
    fn call(
        &mut self,
        name: &str,
        arguments: &[Register],
        results: Option<&[RegisterType]>,
    ) -> Result<Registers> {
        let function =
            *self.functions.get(name).ok_or(format!("the text has no function @{name}"))?;
        let entry = match (function.region(0).ok().and_then(|body| body.first_block()), results) {
            (Some(entry), _) => entry,
            (None, Some(results)) => {
                let is_library =
                    name.starts_with("__nv_") && arguments.iter().all(|r| !r.ty().holds_address());
                let effects = if is_library { Effects::Pure } else { Effects::Synchronizes };
                return Ok(self.writer.push_typed(
                    OpKind::External(name.into(), effects),
                    arguments,
                    results,
                ));
            }
            (None, None) => return Err("it has no body".into()),
        };
        if self.callers.iter().any(|caller| caller == name) {
            return Err(format!("@{name} is recursive, so it cannot be inlined"));
        }
        let wanted: Vec<_> = arguments_of(entry).map(type_of).collect();
        let passed: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        if passed != wanted {
            return Err(format!("it takes {wanted:?}, but the call passes {passed:?}"));
        }
        self.callers.push(name.into());
        let mut body = Body::default();
        let start = self.edge(&mut body, entry, arguments);
        self.writer.jump(start.target, arguments);
        while let Some((block, id)) = body.pending.pop() {
            self.writer.switch_to(id);
            ops_of(block).try_for_each(|op| self.op(&mut body, op))?;
        }
        self.callers.pop();
        let (exit, results) = body.exit.ok_or(format!("@{name} never returns"))?;
        self.writer.switch_to(exit);
        Ok(results.into())
    }

    fn edge(
        &mut self,
        body: &mut Body<'c, 'a>,
        target: BlockRef<'c, 'a>,
        arguments: &[Register],
    ) -> Edge {
        let id = *body.blocks.entry(target.to_raw().ptr as usize).or_insert_with(|| {
            let (id, parameters) = self.writer.add_block_of(arguments_of(target).map(type_of));
            body.values.extend(arguments_of(target).map(key).zip(parameters));
            body.pending.push((target, id));
            id
        });
        Edge::new(id, arguments)
    }

    fn op(&mut self, body: &mut Body<'c, 'a>, op: OperationRef<'c, 'a>) -> Result<()> {
        let name = name_of(op);
        let operands: Vec<_> = op.operands().map(|operand| body.values[&key(operand)]).collect();
        match (&*name, &op.successors().collect::<Vec<_>>()[..]) {
            ("func.return" | "llvm.return", _) => {
                let types = operands.iter().map(|operand| operand.ty());
                let (exit, _) = body.exit.get_or_insert_with(|| self.writer.add_block_of(types));
                self.writer.jump(*exit, &operands);
            }
            ("cf.br" | "llvm.br", &[target]) => {
                let edge = self.edge(body, target, &operands);
                self.writer.jump(edge.target, &operands);
            }
            ("cf.cond_br" | "llvm.cond_br", &[yes, no]) => {
                let (to_yes, to_no) = operands[1..].split_at(yes.argument_count());
                let (yes, no) = (self.edge(body, yes, to_yes), self.edge(body, no, to_no));
                self.writer.branch(operands[0], yes, no);
            }
            ("llvm.unreachable", _) => self.writer.terminate(Default::default()),
            (_, []) if op.region_count() == 0 => {
                let types: Vec<_> = op.results().map(type_of).collect();
                let results = self.plain_op(op, &name, &operands, &types)?;
                body.values.extend(op.results().map(key).zip(results));
            }
            _ => return Err(format!("the regions or successors of {name} are not supported")),
        }
        Ok(())
    }

    /// Writes an op that is no terminator.
    fn plain_op(
        &mut self,
        op: OperationRef<'c, 'a>,
        name: &str,
        operands: &[Register],
        results: &[RegisterType],
    ) -> Result<Registers> {
        let one = |register| Ok(Registers::from_slice(&[register]));
        let is_plain_access = |ty: RegisterType| {
            let ordering =
                op.attribute("ordering").ok().and_then(|a| IntegerAttribute::try_from(a).ok());
            ty.bytes().is_some() && ordering.is_none_or(|ordering| ordering.value() == 0)
        };
        let access = |ty: RegisterType| {
            let element = ty.as_vector().map(|(element, _)| element).or(ty.as_scalar());
            let align = alignment(op).or(element.map(Scalar::bytes)).unwrap_or(1);
            MemoryAccess { align, volatile: op.has_attribute("volatile_") }
        };
        match (name, operands, results) {
            ("arith.constant" | "llvm.mlir.constant", _, &[ty])
                if let Some(value) = constant(op, ty) =>
            {
                one(value)
            }
            ("func.call" | "llvm.call", ..) if let Some(callee) = callee(op) => {
                self.call(&callee, operands, Some(results))
            }
            ("llvm.load", &[pointer], &[ty]) if is_plain_access(ty) => {
                one(self.writer.load_typed(pointer, ty, access(ty)))
            }
            ("llvm.store", &[value, pointer], _) if is_plain_access(value.ty()) => {
                self.writer.store_with(pointer, value, access(value.ty()));
                Ok(Registers::new())
            }
            ("llvm.alloca", &[count], _) => {
                let item = op.attribute("elem_type").ok().and_then(|ty| bytes_of(&ty.to_string()));
                let bytes =
                    item.zip(count.bits()).and_then(|(item, count)| item.checked_mul(count));
                let bytes = bytes
                    .ok_or("llvm.alloca needs a constant count of scalars, vectors or arrays")?;
                one(self.writer.stack_slot(bytes, alignment(op).unwrap_or(DEFAULT_ALIGN)))
            }
            _ => {
                let mut generic =
                    results.iter().fold(GenericOp::new(name), |generic, &ty| generic.result(ty));
                for (key, value) in op.attributes() {
                    generic = generic.attribute(
                        key.as_string_ref().as_str().unwrap_or_default(),
                        attribute(value),
                    );
                }
                if let Some(declaration) = declaration(name, operands, results) {
                    generic = generic.declare(&declaration);
                }
                Ok(self.writer.generic(generic, operands))
            }
        }
    }
}

fn arguments_of<'c, 'a>(block: BlockRef<'c, 'a>) -> impl Iterator<Item = ir::Value<'c, 'a>> {
    (0..block.argument_count()).flat_map(move |index| block.argument(index)).map(Into::into)
}

fn callee(op: OperationRef<'_, '_>) -> Option<String> {
    Some(FlatSymbolRefAttribute::try_from(op.attribute("callee").ok()?).ok()?.value().into())
}

fn constant(op: OperationRef<'_, '_>, ty: RegisterType) -> Option<Register> {
    let (scalar, value) = (ty.as_scalar()?, op.attribute("value").ok()?);
    match FloatAttribute::try_from(value) {
        // A NaN stays an op, which keeps its payload.
        Ok(float) => (!float.value().is_nan()).then(|| Register::float(scalar, float.value())),
        Err(_) => Some(Register::int(scalar, IntegerAttribute::try_from(value).ok()?.value())),
    }
}

fn attribute(value: ir::Attribute<'_>) -> Attribute {
    match (StringAttribute::try_from(value), value.to_string()) {
        (Ok(text), _) => Attribute::Str(text.value().into()),
        (_, text) if text == "unit" => Attribute::Unit,
        (_, text) => Attribute::Mlir(text.into()),
    }
}

/// The size of a scalar, a vector, or an `!llvm.array` of those.
fn bytes_of(ty: &str) -> Option<u64> {
    let Some(array) = ty.trim_start_matches("!llvm.").strip_prefix("array<") else {
        return Some(RegisterType::mlir(ty).bytes()?.next_power_of_two());
    };
    let (count, item) = array.strip_suffix('>')?.split_once(" x ")?;
    bytes_of(item)?.checked_mul(count.parse().ok()?)
}

/// What is known of an upstream op. MLIR's C API cannot ask an op for its effects, so an op that is
/// not described here is assumed to do anything.
fn declaration(
    name: &str,
    operands: &[Register],
    results: &[RegisterType],
) -> Option<OpDeclaration> {
    let pure = OpDeclaration::new(Effects::Pure);
    let takes_memory =
        |r: &Register| r.ty().holds_address() || r.ty().to_string().starts_with("memref");
    let computes = !results.is_empty() && !operands.iter().any(takes_memory);
    match name.split_once('.')? {
        ("llvm", "getelementptr") => Some(pure.pointing_into(0)),
        ("llvm", "atomicrmw" | "cmpxchg") => {
            Some(pure.access(DeclaredAccess::new(AccessKind::Atomic, 0, operands[1].ty().bytes()?)))
        }
        ("llvm", "call" | "call_intrinsic" | "inline_asm") => None,
        ("arith" | "math" | "vector" | "index" | "ub" | "llvm", _) => computes.then_some(pure),
        _ => None,
    }
}
