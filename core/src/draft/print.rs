//! The text form of a draft.
//!
//! Registers are numbered in the order in which they appear, and unreachable blocks, paths and
//! line numbers are left out, so the text changes only when the code does.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;
use treadle_runtime::Scalar;

use super::declaration::DECLARATION;
use super::{
    Attribute, Attributes, ControlFlow, Draft, Edge, Effects, Function, GenericOp, GlobalContents,
    MemoryAccess, Op, OpDeclaration, OpKind, Register, Terminator,
};

/// The most characters of a string attribute that are shown.
const SHOWN_CHARACTERS: usize = 80;

impl Display for Draft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, global) in self.globals.iter().enumerate() {
            let contents = match &global.contents {
                GlobalContents::Constant(bytes) => format!("constant, {} bytes", bytes.len()),
                GlobalContents::Shared(bytes) => format!("shared, {bytes} bytes"),
                GlobalContents::DynamicShared => "dynamic shared".into(),
            };
            writeln!(f, "global @{index}: {contents}, align {}", global.align)?;
        }
        for function in &self.functions {
            Printer { draft: self, numbers: FxHashMap::default() }.function(f, function)?;
        }
        Ok(())
    }
}

struct Printer<'a> {
    draft: &'a Draft,
    numbers: FxHashMap<Register, usize>,
}

impl Printer<'_> {
    fn function(&mut self, f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
        let parameters = function.parameters().iter().enumerate().map(|(index, &parameter)| {
            let own = function.parameter_attributes.get(index).map(attributes);
            self.definition(parameter) + &own.unwrap_or_default()
        });
        let parameters = list(parameters);
        writeln!(
            f,
            "func @{}({parameters}){} {{",
            function.name,
            attributes(&function.attributes)
        )?;
        let order = ControlFlow::of(function).order;
        let labels: FxHashMap<_, _> = order.iter().zip(0..).collect();
        for (id, label) in order.iter().zip(0..) {
            let block = &function.blocks[id.0];
            if label > 0 {
                let parameters = list(block.parameters.iter().map(|&p| self.definition(p)));
                writeln!(f, "^{label}{}:", parenthesized(&parameters))?;
            }
            for op in &block.ops {
                writeln!(f, "  {}", self.op(op))?;
            }
            let mut parts = vec![];
            parts.extend(block.terminator.operands().iter().map(|&r| self.operand(r)));
            for Edge { target, arguments } in block.terminator.edges() {
                let arguments = list(arguments.iter().map(|&r| self.operand(r)));
                parts.push(format!("^{}{}", labels[target], parenthesized(&arguments)));
            }
            writeln!(f, "  {}", words([self.terminator(&block.terminator), parts.join(", ")]))?;
        }
        writeln!(f, "}}")
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        match terminator {
            Terminator::Jump(_) => "jump".into(),
            Terminator::Branch(..) => "branch".into(),
            Terminator::Return => "return".into(),
            Terminator::Raise(site, _) => {
                let site = self.draft.plan.errors.get(*site as usize);
                format!("raise {}", site.map_or("?", |site| &site.class))
            }
            Terminator::Unreachable => "unreachable".into(),
        }
    }

    fn op(&mut self, op: &Op) -> String {
        let operands = list(op.operands.iter().map(|&operand| self.operand(operand)));
        let results = list(op.results.iter().map(|&result| self.definition(result)));
        let assignment = if results.is_empty() { results } else { results + " =" };
        let (name, details) = self.kind(&op.kind);
        words([assignment, name, operands, details])
    }

    /// What stands before an op's operands, and what stands after them.
    fn kind(&self, kind: &OpKind) -> (String, String) {
        let access = |access: &MemoryAccess| {
            format!("[align {}{}]", access.align, if access.volatile { ", volatile" } else { "" })
        };
        let site = |index: usize| {
            let site = self.draft.allocations.get(index);
            site.map_or("[?]".into(), |site| {
                format!("[{}, {} each]", site.label(), site.item_bytes)
            })
        };
        let bare = |name: String| (name, String::new());
        match kind {
            OpKind::Int(op, no_wrap) => {
                let flags = [(no_wrap.signed, " nsw"), (no_wrap.unsigned, " nuw")];
                bare(flags.iter().filter(|(on, _)| *on).fold(name(op), |all, (_, flag)| all + flag))
            }
            OpKind::Float(op) => bare(format!("float.{}", name(op))),
            OpKind::Compare(relation, sign) => bare(format!("{}.{}", name(relation), name(sign))),
            OpKind::Offset(step) => ("offset".into(), format!("[step {step}]")),
            OpKind::Load(how) => ("load".into(), access(how)),
            OpKind::Store(how) => ("store".into(), access(how)),
            OpKind::Geometry(geometry, axis) => {
                bare(format!("{}.{}", name(geometry), ["x", "y", "z"][usize::from(*axis).min(2)]))
            }
            OpKind::Address(global) => bare(format!("address @{global}")),
            OpKind::StackSlot { bytes, align } => {
                ("stack_slot".into(), format!("[{bytes} bytes, align {align}]"))
            }
            OpKind::Frame(align) => ("frame".into(), format!("[align {align}]")),
            OpKind::Call(index) => {
                let callee = self.draft.functions.get(*index);
                bare(format!("call @{}", callee.map_or("?", |callee| &callee.name)))
            }
            OpKind::External(symbol, effects) => {
                (format!("external @{symbol}"), format!("[{}]", name(effects)))
            }
            OpKind::Generic(generic) => (generic.name.to_string(), generic_details(generic)),
            OpKind::Allocate(index) => ("allocate".into(), site(*index)),
            OpKind::Allocated(index) => ("allocated".into(), site(*index)),
            OpKind::Convert(_) | OpKind::Atomic(_) | OpKind::Hidden(_) => bare(name(kind)),
            OpKind::Bitcast | OpKind::Select | OpKind::Within => bare(name(kind)),
        }
    }

    fn definition(&mut self, register: Register) -> String {
        format!("{}: {}", self.operand(register), type_name(register))
    }

    fn operand(&mut self, register: Register) -> String {
        let ty = type_name(register);
        match (register.bits(), register.ty().as_scalar()) {
            (None, _) => {
                let next = self.numbers.len();
                format!("%{}", self.numbers.entry(register).or_insert(next))
            }
            (Some(bits), Some(Scalar::Bool)) => (bits != 0).to_string(),
            (Some(0), Some(Scalar::Pointer)) => "null".into(),
            // The address of a captured device array differs from run to run.
            (Some(_), Some(Scalar::Pointer)) => "<address>".into(),
            _ if let Some(value) = register.as_float() => format!("{value:?}{ty}"),
            _ if let Some(value) = register.as_int() => format!("{value}{ty}"),
            _ => format!("zero<{ty}>"),
        }
    }
}

fn type_name(register: Register) -> String {
    register.ty().to_string().replace("!llvm.ptr", "ptr")
}

fn generic_details(op: &GenericOp) -> String {
    let declared = op.declared().unwrap_or_else(|| OpDeclaration::new(op.effects));
    let mut facts = vec![name(&op.effects)];
    facts.extend(declared.is_convergent.then(|| "convergent".into()));
    if declared.uniformity != OpDeclaration::new(op.effects).uniformity
        || op.effects == Effects::Pure
    {
        facts.extend(declared.uniformity.map(|uniformity| format!("per {}", name(&uniformity))));
    }
    facts.extend(declared.fence.map(|scope| format!("{} fence", name(&scope))));
    facts.extend(declared.accesses.iter().map(|access| {
        let count = access.count.map_or(String::new(), |count| format!("#{count} x "));
        format!("{} {count}{} bytes at #{}", name(&access.kind), access.bytes, access.pointer)
    }));
    facts.extend(declared.points_into.map(|operand| format!("points into #{operand}")));
    words([attributes(&op.attributes).trim_start().into(), format!("[{}]", facts.join(", "))])
}

/// A space and the attributes in braces, or nothing if there are none.
fn attributes(all: &Attributes) -> String {
    let shown =
        all.iter().filter(|(key, _)| **key != *DECLARATION).map(|(key, value)| match value {
            Attribute::Unit => key.to_string(),
            value => format!("{key} = {}", attribute(value)),
        });
    Some(list(shown))
        .filter(|all| !all.is_empty())
        .map_or(String::new(), |all| format!(" {{{all}}}"))
}

fn attribute(value: &Attribute) -> String {
    match value {
        Attribute::Unit => "unit".into(),
        Attribute::Int(_, value) => value.to_string(),
        Attribute::Str(text) if text.chars().count() > SHOWN_CHARACTERS => {
            format!("{:?}...", text.chars().take(SHOWN_CHARACTERS).collect::<String>())
        }
        Attribute::Str(json) if value.decode::<serde::de::IgnoredAny>().is_some() => {
            json.to_string()
        }
        Attribute::Str(text) => format!("{text:?}"),
        Attribute::Sizes(sizes) => format!("{sizes:?}"),
        Attribute::Array(items) => format!("[{}]", list(items.iter().map(attribute))),
        Attribute::Mlir(text) => text.to_string(),
    }
}

/// An enum's case in snake case, with dots before its fields: `atomic.min.signed`.
fn name(case: &impl fmt::Debug) -> String {
    let mut name = String::new();
    for character in format!("{case:?}").chars().filter(|&character| character != ')') {
        if character.is_ascii_uppercase() && name.ends_with(|last: char| last.is_alphanumeric()) {
            name.push('_');
        }
        name.push(if character == '(' { '.' } else { character.to_ascii_lowercase() });
    }
    name
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn words<const N: usize>(parts: [String; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn parenthesized(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("({text})") }
}
