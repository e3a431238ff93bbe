//! A growable list in memory.

use treadle_builtins::{NumberType, TupleType};
use treadle_core::prelude::*;

use crate::types::GrowableType;

/// The offsets of the header's fields.
const ITEMS: i64 = 0;
const LENGTH: i64 = 8;
const CAPACITY: i64 = 16;
const HEADER_BYTES: u64 = 24;

/// The capacity of a short list.
const LEAST_CAPACITY: i64 = 16;

/// A list as lowerings see it.
///
/// An item is stored as its registers, so a record or an array in a list still refers to its
/// memory. Numbers lie as in an array.
pub(crate) struct List {
    pub header: Register,
    pub item: Type,
    /// The scalar and the offset of each register of an item.
    parts: Vec<(Scalar, u64)>,
    item_bytes: u64,
}

impl List {
    fn at(b: &mut Builder<'_>, header: Register, item: Type) -> Result<Self> {
        let layout = b.layout(&item)?;
        if let Some(part) = layout.non_scalar() {
            return Err(b.error(format!("a {item} holds a {part}, so it cannot be in this list")));
        }
        let (mut parts, mut end, mut align) = (vec![], 0_u64, 1);
        for &scalar in &layout.scalars {
            let offset = end.next_multiple_of(scalar.bytes());
            parts.push((scalar, offset));
            (end, align) = (offset + scalar.bytes(), align.max(scalar.bytes()));
        }
        Ok(Self { header, item, parts, item_bytes: end.next_multiple_of(align).max(1) })
    }

    pub fn open(b: &mut Builder<'_>, list: &Value) -> Result<Self> {
        Self::at(b, list.register(), list.ty.require::<GrowableType>()?.stored_item())
    }

    /// A new list whose items are still to be stored.
    pub fn new(b: &mut Builder<'_>, item: Type, length: Register) -> Result<Self> {
        let list = Self::at(b, Register::zero(Scalar::Pointer), item)?;
        let capacity = b.max(length, LEAST_CAPACITY);
        let items = list.allocate(b, capacity)?;
        let list = Self { header: allocate(b, &[], HEADER_BYTES)?, ..list };
        for (field, value) in [(ITEMS, items), (LENGTH, length), (CAPACITY, capacity)] {
            list.set(b, field, value);
        }
        Ok(list)
    }

    /// A new list of some values.
    pub fn of(b: &mut Builder<'_>, item: Type, values: &[Value]) -> Result<Self> {
        let list = Self::new(b, item, (values.len() as i64).like(Scalar::I64))?;
        for (index, value) in (0_i64..).zip(values) {
            list.store(b, index.like(Scalar::I64), value)?;
        }
        Ok(list)
    }

    /// A list to read from: a growable one itself, or a copy of a fixed one.
    pub fn reading(b: &mut Builder<'_>, list: &Value, item: &Type) -> Result<Self> {
        if list.ty.is::<GrowableType>() {
            return Self::open(b, list);
        }
        let values = TupleType::values(b, list)?;
        Self::of(b, item.clone(), &values)
    }

    fn allocate(&self, b: &mut Builder<'_>, capacity: Register) -> Result<Register> {
        allocate(b, &[capacity], self.item_bytes)
    }

    fn get(&self, b: &mut Builder<'_>, field: i64, scalar: Scalar) -> Register {
        let place = b.offset(self.header, field, 1);
        b.load(place, scalar)
    }

    fn set(&self, b: &mut Builder<'_>, field: i64, value: Register) {
        let place = b.offset(self.header, field, 1);
        b.store(place, value);
    }

    pub fn items(&self, b: &mut Builder<'_>) -> Register {
        self.get(b, ITEMS, Scalar::Pointer)
    }

    pub fn length(&self, b: &mut Builder<'_>) -> Register {
        self.get(b, LENGTH, Scalar::I64)
    }

    /// The position of a user's index. One out of range always raises, since a list's length
    /// varies.
    pub fn position(&self, b: &mut Builder<'_>, index: &Value, what: &str) -> Result<Register> {
        let (given, length) = (b.convert(index, &NumberType::I64.ty())?.register(), self.length(b));
        let (is_negative, from_end) = (b.compare(Relation::Lt, given, 0), b.add(given, length));
        let is_signed = NumberType::of(&index.ty).is_some_and(|n| n.sign() == Sign::Signed);
        let position = if is_signed { b.select(is_negative, from_end, given) } else { given };
        let is_outside = b.compare_as(Sign::Unsigned, Relation::Ge, position, length);
        let message = Message::from(format!("{what} index ")).number(given);
        let message = message.text(" is out of range for a list of length ").number(length);
        b.raise_if(is_outside, "IndexError", message);
        Ok(position)
    }

    fn load_from(&self, b: &mut Builder<'_>, items: Register, index: Register) -> Value {
        let start = b.offset(items, index, self.item_bytes);
        let load = |&(scalar, offset): &(Scalar, u64)| {
            let place = b.offset(start, offset as i64, 1);
            b.load(place, scalar)
        };
        Value::new(self.item.clone(), self.parts.iter().map(load))
    }

    fn store_in(&self, b: &mut Builder<'_>, items: Register, index: Register, item: &Value) {
        let start = b.offset(items, index, self.item_bytes);
        for (&(_, offset), &register) in self.parts.iter().zip(&item.registers) {
            let place = b.offset(start, offset as i64, 1);
            b.store(place, register);
        }
    }

    pub fn load(&self, b: &mut Builder<'_>, index: Register) -> Value {
        let items = self.items(b);
        self.load_from(b, items, index)
    }

    pub fn store(&self, b: &mut Builder<'_>, index: Register, value: &Value) -> Result<()> {
        let (item, items) = (b.convert(value, &self.item)?, self.items(b));
        self.store_in(b, items, index, &item);
        Ok(())
    }

    /// Stores `count` items from `start` on. `item` is given their indices from zero.
    pub fn fill(
        &self,
        b: &mut Builder<'_>,
        start: impl IntoRegister,
        count: Register,
        item: impl FnOnce(&mut Builder<'_>, Register) -> Result<Value>,
    ) -> Result<()> {
        let start = start.like(Scalar::I64);
        let store = |b: &mut Builder<'_>, index, _: &[Register]| {
            let (value, position) = (item(b, index)?, b.add(index, start));
            self.store(b, position, &value).map(|()| vec![])
        };
        b.for_range(0, count, &[], store).map(drop)
    }

    /// Makes room for `count` more items at the end, and gives the old length.
    pub fn grow(&self, b: &mut Builder<'_>, count: impl IntoRegister) -> Result<Register> {
        let (length, capacity) = (self.length(b), self.get(b, CAPACITY, Scalar::I64));
        let needed = b.add(length, count);
        let is_full = b.compare(Relation::Gt, needed, capacity);
        b.if_then(is_full, |b| {
            let doubled = b.mul(capacity, 2);
            let (capacity, old) = (b.max(doubled, needed), self.items(b));
            let new = self.allocate(b, capacity)?;
            b.for_range(0, length, &[], |b, index, _| {
                let item = self.load_from(b, old, index);
                self.store_in(b, new, index, &item);
                Ok(vec![])
            })?;
            self.set(b, ITEMS, new);
            self.set(b, CAPACITY, capacity);
            Ok(())
        })?;
        self.set(b, LENGTH, needed);
        Ok(length)
    }

    pub fn append(&self, b: &mut Builder<'_>, value: &Value) -> Result<()> {
        let position = self.grow(b, 1)?;
        self.store(b, position, value)
    }

    /// Moves the items from `start` on up by `count`.
    pub fn open_gap(&self, b: &mut Builder<'_>, start: Register, count: Register) -> Result<()> {
        let length = self.grow(b, count)?;
        let (moved, last) = (b.sub(length, start), b.sub(length, 1));
        b.for_range(0, moved, &[], |b, step, _| {
            let from = b.sub(last, step);
            let (item, to) = (self.load(b, from), b.add(from, count));
            self.store(b, to, &item).map(|()| vec![])
        })
        .map(drop)
    }

    /// Removes `count` items from `start` on.
    pub fn remove(
        &self,
        b: &mut Builder<'_>,
        start: Register,
        count: impl IntoRegister,
    ) -> Result<()> {
        let (length, count) = (self.length(b), count.like(Scalar::I64));
        let (rest, shorter) = (b.add(start, count), b.sub(length, count));
        let moved = b.sub(length, rest);
        self.fill(b, start, moved, |b, step| {
            let from = b.add(rest, step);
            Ok(self.load(b, from))
        })?;
        self.set(b, LENGTH, shorter);
        Ok(())
    }
}

fn allocate(b: &mut Builder<'_>, extents: &[Register], item_bytes: u64) -> Result<Register> {
    let (what, space) = ("list", Space::Local);
    b.allocate(&Allocation { what, space, extents, bounds: None, item_bytes, align: 16 })
}
