//! The ops that address, read and write memory.

use treadle_runtime::Scalar;
use treadle_runtime::size::{Relation, Sign};

use super::{
    AtomicOp, Global, GlobalContents, IntoRegister, MemoryAccess, OpKind, Register, RegisterType,
    Registers, Writer,
};

impl Writer {
    fn require_alignment(&mut self, MemoryAccess { align, .. }: MemoryAccess) {
        if !align.is_power_of_two() || align > u64::from(u32::MAX) {
            self.note_mistake(format!("{align} cannot be an alignment"));
        }
    }

    fn require_size(&mut self, ty: RegisterType) {
        if ty.bytes().is_none() {
            self.note_mistake(format!(
                "a {ty} has no known size, so it cannot be loaded or stored"
            ));
        }
    }

    /// A pointer moved by a signed index times `step` bytes, within the same allocation.
    pub fn offset(&mut self, pointer: Register, index: impl IntoRegister, step: u64) -> Register {
        let operands = [pointer, index.like(Scalar::I64)];
        let fits = pointer.scalar() == Scalar::Pointer && operands[1].scalar().is_integer();
        self.require(fits, "a pointer offset", &operands);
        self.push_one(OpKind::Offset(step), &operands, Scalar::Pointer)
    }

    /// Loads a scalar from an address that is a multiple of its size.
    pub fn load(&mut self, pointer: Register, scalar: Scalar) -> Register {
        self.load_with(pointer, scalar, MemoryAccess::aligned(scalar.bytes()))
    }

    /// Loads a scalar. A boolean is a byte that is true unless zero.
    pub fn load_with(
        &mut self,
        pointer: Register,
        scalar: Scalar,
        access: MemoryAccess,
    ) -> Register {
        self.require(pointer.scalar() == Scalar::Pointer, "a load", &[pointer]);
        self.require_alignment(access);
        if scalar == Scalar::Bool {
            let byte = self.load_with(pointer, Scalar::I8, access);
            return self.compare(Relation::Ne, byte, 0);
        }
        self.push_one(OpKind::Load(access), &[pointer], scalar)
    }

    /// Loads a scalar or a vector.
    pub fn load_typed(
        &mut self,
        pointer: Register,
        ty: RegisterType,
        access: MemoryAccess,
    ) -> Register {
        if let Some(scalar) = ty.as_scalar() {
            return self.load_with(pointer, scalar, access);
        }
        self.require(pointer.scalar() == Scalar::Pointer, "a load", &[pointer]);
        self.require_size(ty);
        self.require_alignment(access);
        self.push_typed(OpKind::Load(access), &[pointer], &[ty])[0]
    }

    /// Stores a scalar or a vector at an address that is a multiple of the size of one element.
    pub fn store(&mut self, pointer: Register, value: Register) {
        self.store_with(
            pointer,
            value,
            MemoryAccess::aligned(
                value.ty().as_vector().map_or(value.scalar(), |(element, _)| element).bytes(),
            ),
        );
    }

    /// Stores a scalar or a vector.
    pub fn store_with(&mut self, pointer: Register, mut value: Register, access: MemoryAccess) {
        self.require(pointer.scalar() == Scalar::Pointer, "a store", &[pointer, value]);
        self.require_size(value.ty());
        self.require_alignment(access);
        if value.scalar() == Scalar::Bool {
            value = self.cast(value, Sign::Unsigned, Scalar::I8);
        }
        self.push(OpKind::Store(access), &[pointer, value], &[]);
    }

    /// Updates memory atomically and gives the old value. `CompareExchange` takes the expected
    /// value and then the new one; the others take one.
    pub fn atomic(&mut self, op: AtomicOp, pointer: Register, values: &[Register]) -> Register {
        let operands: Registers = std::iter::once(pointer).chain(values.iter().copied()).collect();
        let count = if op == AtomicOp::CompareExchange { 2 } else { 1 };
        let fits = pointer.scalar() == Scalar::Pointer && values.len() == count;
        self.require(fits, "an atomic update", &operands);
        self.push_one(OpKind::Atomic(op), &operands, operands[operands.len() - 1].scalar())
    }

    /// The address of static memory. Equal constants, and all dynamic shared memory, are one.
    pub fn global(&mut self, global: Global) -> Register {
        let index = self.intern_global(global);
        self.push_one(OpKind::Address(index), &[], Scalar::Pointer)
    }

    pub(super) fn intern_global(&mut self, global: Global) -> usize {
        let globals = &mut self.draft.globals;
        let shareable = !matches!(global.contents, GlobalContents::Shared(_));
        let known = globals.iter().position(|other| shareable && other.contents == global.contents);
        let index = known.unwrap_or_else(|| {
            globals.push(global.clone());
            globals.len() - 1
        });
        globals[index].align = globals[index].align.max(global.align);
        index
    }

    /// Asks for a GPU's constant memory for what a pointer points into, if that is a constant global.
    pub fn prefer_constant_bank(&mut self, mut pointer: Register) {
        if let Some(requests) = &mut self.bank_requests {
            return requests.push(pointer);
        }
        loop {
            let found = self.function().ops().find(|op| op.results.contains(&pointer));
            let Some(op) = found else { return };
            match op.kind {
                OpKind::Offset(_) => pointer = op.operands[0],
                OpKind::Address(index) if !self.draft.constant_bank.contains(&index) => {
                    return self.draft.constant_bank.push(index);
                }
                _ => return,
            }
        }
    }

    /// Scratch memory of constant size, the same each time the code here runs.
    pub fn stack_slot(&mut self, bytes: u64, align: u64) -> Register {
        self.push_one(OpKind::StackSlot { bytes, align }, &[], Scalar::Pointer)
    }
}
