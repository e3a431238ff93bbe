//! Reads and converts variables that only some paths assign.

use treadle_runtime::Scalar;

use super::{Builder, Value};
use crate::draft::{Emit, Register};
use crate::typing::MaybeUnassigned;
use crate::{Result, Type};

impl Builder<'_> {
    /// The value of a variable. If it is unassigned and its type holds a pointer, this raises.
    pub(super) fn read_variable(&mut self, variable: Value) -> Result<Value> {
        if !variable.ty.is::<MaybeUnassigned>() {
            return Ok(variable);
        }
        let (is_assigned, value) = split(&variable);
        if holds_pointer(&value) {
            let what = variable.name.as_ref().map_or("a variable".into(), |n| format!("'{n}'"));
            let is_unassigned = self.not(is_assigned);
            let message = format!("{what} is read, but has not been assigned");
            self.raise_if(is_unassigned, "UnboundLocalError", message);
        }
        Ok(Value { name: variable.name, ..value })
    }

    /// Converts a value or a variable to a [`MaybeUnassigned`] type.
    pub(super) fn widen_variable(&mut self, variable: &Value, to: &Type) -> Result<Value> {
        let ((is_assigned, value), wanted) = (split(variable), to.once_assigned());
        // A conversion may load through a pointer, which is null in an unassigned variable.
        let is_safe = value.ty == *wanted || !holds_pointer(&value);
        let registers = self.if_else(
            if is_safe { true.into() } else { is_assigned },
            |b| Ok(b.convert(&value, wanted)?.registers.to_vec()),
            |b| Ok(b.zero(wanted)?.registers.to_vec()),
        )?;
        Ok(Value::new(to.clone(), std::iter::once(is_assigned).chain(registers)))
    }
}

/// Whether a variable is assigned, and its value.
fn split(variable: &Value) -> (Register, Value) {
    match variable.ty.get() {
        Some(MaybeUnassigned(ty)) => {
            (variable.register(), Value::new(ty.clone(), variable.registers[1..].to_vec()))
        }
        None => (true.into(), variable.clone()),
    }
}

fn holds_pointer(value: &Value) -> bool {
    value.registers.iter().any(|register| register.scalar() == Scalar::Pointer)
}
