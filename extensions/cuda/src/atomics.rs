//! `cuda.atomic.*`: indivisible updates of an array's element, which give its old value.

use treadle_array::{Array, ArrayType};
use treadle_builtins::NumberType::{self, *};
use treadle_core::prelude::*;

use crate::bits::{from_bits, to_bits};
use crate::operands::{element, element_index};

/// The atomic updates.
pub static ATOMICS: Extension =
    Extension { name: "atomics", version: crate::VERSION, requires: &["arrays"], install };

inventory::submit!(&ATOMICS);

const UNSIGNED: &[NumberType] = &[U32, U64];
const INTEGERS: &[NumberType] = &[I32, I64, U32, U64];
const NUMBERS: &[NumberType] = &[I32, I64, U32, U64, F32, F64];
const SUMMANDS: &[NumberType] = &[I32, I64, U32, U64, F16, F32, F64];

#[derive(Clone, Copy)]
enum Update {
    /// One instruction does it.
    Native(AtomicOp),
    Subtract,
    Exchange,
    /// Stores the value if it stands in this relation to the element. A NaN is never stored.
    Extreme(Relation, StoredNan),
}

/// What becomes of an element that is NaN.
#[derive(Clone, Copy)]
enum StoredNan {
    Kept,
    Replaced,
}

const UPDATES: [(&str, Update, &[NumberType]); 12] = [
    ("cuda.atomic.add", Update::Native(AtomicOp::Add), SUMMANDS),
    ("cuda.atomic.sub", Update::Subtract, SUMMANDS),
    ("cuda.atomic.and_", Update::Native(AtomicOp::And), INTEGERS),
    ("cuda.atomic.or_", Update::Native(AtomicOp::Or), INTEGERS),
    ("cuda.atomic.xor", Update::Native(AtomicOp::Xor), INTEGERS),
    ("cuda.atomic.inc", Update::Native(AtomicOp::Increment), UNSIGNED),
    ("cuda.atomic.dec", Update::Native(AtomicOp::Decrement), UNSIGNED),
    ("cuda.atomic.exch", Update::Exchange, NUMBERS),
    ("cuda.atomic.min", Update::Extreme(Relation::Lt, StoredNan::Kept), NUMBERS),
    ("cuda.atomic.max", Update::Extreme(Relation::Gt, StoredNan::Kept), NUMBERS),
    ("cuda.atomic.nanmin", Update::Extreme(Relation::Lt, StoredNan::Replaced), NUMBERS),
    ("cuda.atomic.nanmax", Update::Extreme(Relation::Gt, StoredNan::Replaced), NUMBERS),
];

fn install(registry: &mut Registry) {
    for (name, update, supported) in UPDATES {
        let typing = move |query: &Query<'_>| indexed(query.exactly::<3>()?, supported);
        registry.define([name], name, typing, move |b, call| {
            let pointer = Array::open(b, &call[0])?.pointer_at(b, &call[1])?;
            call.returns([update.emit(b, pointer, &call[2])?])
        });
    }
    let name = "cuda.atomic.cas";
    registry.define(
        [name],
        name,
        |query| indexed(query.exactly::<4>()?, INTEGERS),
        |b, call| swap_at(b, call, &call[1]),
    );
    let name = "cuda.atomic.compare_and_swap";
    registry.define([name], name, type_swap_of_first, |b, call| {
        swap_at(b, call, &Value::new(I64.ty(), [Register::int(Scalar::I64, 0)]))
    });
}

fn supported_element(array: &Operand, supported: &[NumberType]) -> Result<Type, Rejection> {
    let element = element(array)?;
    if !supported.contains(&element) {
        let names: Vec<_> = supported.iter().map(NumberType::to_string).collect();
        reject!("updates arrays of {}, not of {element}", names.join(", "));
    }
    Ok(element.ty())
}

/// The signature for an array, an index and then values.
fn indexed(arguments: &[Operand], supported: &[NumberType]) -> Resolved {
    let (array, index) = (&arguments[0], &arguments[1]);
    let element = supported_element(array, supported)?;
    let mut parameters = vec![array.ty.clone(), element_index(array, index)?];
    parameters.resize(arguments.len(), element.clone());
    Ok(Signature::returning(element).parameters(parameters))
}

fn type_swap_of_first(query: &Query<'_>) -> Resolved {
    let [array, _, _] = query.exactly()?;
    let element = supported_element(array, INTEGERS)?;
    if array.require::<ArrayType>()?.ndim != 1 {
        reject!("needs an array of one dimension; cuda.atomic.cas takes an index");
    }
    let parameters = [array.ty.clone(), element.clone(), element.clone()];
    Ok(Signature::returning(element).parameters(parameters))
}

/// The call's last arguments are the expected value and the new one.
fn swap_at(b: &mut Builder<'_>, call: &Call, index: &Value) -> Result<Value> {
    let pointer = Array::open(b, &call[0])?.pointer_at(b, index)?;
    let values: Vec<_> = call[call.len() - 2..].iter().map(Value::register).collect();
    call.returns([b.atomic(AtomicOp::CompareExchange, pointer, &values)])
}

impl Update {
    fn emit(self, b: &mut Builder<'_>, pointer: Register, value: &Value) -> Result<Register> {
        let (sign, value) = (value.ty.require::<NumberType>()?.sign(), value.register());
        let scalar = value.scalar();
        let (op, operand) = match self {
            Self::Native(op) => (op, value),
            Self::Subtract => (AtomicOp::Add, b.negate(value)),
            Self::Exchange => (AtomicOp::Exchange, to_bits(b, value, scalar.as_integer())),
            Self::Extreme(relation, stored_nan) if scalar.is_float() => {
                return float_extreme(b, pointer, value, relation, stored_nan);
            }
            Self::Extreme(Relation::Lt, _) => (AtomicOp::Min(sign), value),
            Self::Extreme(..) => (AtomicOp::Max(sign), value),
        };
        let old = b.atomic(op, pointer, &[operand]);
        Ok(b.bitcast(old, scalar))
    }
}

/// No instruction has these rules for NaN, so it swaps until that works or is no longer called for.
fn float_extreme(
    b: &mut Builder<'_>,
    pointer: Register,
    value: Register,
    relation: Relation,
    stored_nan: StoredNan,
) -> Result<Register> {
    let (scalar, width) = (value.scalar(), value.scalar().as_integer());
    let new = to_bits(b, value, width);
    let first = b.load_with(pointer, width, MemoryAccess { align: width.bytes(), volatile: true });
    let should_try = |b: &mut Builder<'_>, state: &[Register]| {
        let (old, unswapped) = (from_bits(b, state[0], scalar), state[1]);
        let mut wins = b.compare(relation, value, old);
        if let StoredNan::Replaced = stored_nan {
            let old_is_nan = b.compare(Relation::Ne, old, old);
            let value_is_number = b.compare(Relation::Eq, value, value);
            wins = b.select(old_is_nan, value_is_number, wins);
        }
        Ok(b.and(unswapped, wins))
    };
    let state = b.while_loop(&[first, true.into()], should_try, |b, state| {
        let found = b.atomic(AtomicOp::CompareExchange, pointer, &[state[0], new]);
        Ok(vec![found, b.compare(Relation::Ne, found, state[0])])
    })?;
    Ok(from_bits(b, state[0], scalar))
}
