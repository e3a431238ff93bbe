//! `list.sort` and `sorted`: a bottom-up merge sort, which is stable as Python's is.

use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, TupleType};
use treadle_core::prelude::*;

use crate::change::update;
use crate::storage::List;
use crate::types::GrowableType;

pub(crate) fn install(registry: &mut Registry) {
    composite::define(registry, &[&keys::method("sort")], "list.sort", sort)
        .keywords(&["self", "key", "reverse"]);
    composite::define(registry, &["sorted"], "sorted", |c, arguments| {
        let [iterable, key, reverse] = exactly(arguments)?;
        let list = crate::build::collect(c, &[iterable])?;
        sort(c, &[list.clone(), key, reverse]).map(|_| list)
    })
    .keywords(&["iterable", "key", "reverse"]);
}

fn sort(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [list, key, reverse] = exactly(arguments)?;
    let Ok(item) = GrowableType::changing(c.typing, &list.ty)?.item().cloned() else {
        return Ok(Value::none());
    };
    let key_type = match key.ty.is_none() {
        true => Type::none(),
        false => c.typing.call_value(&key.operand(), &[item.clone().into()], &[])?.ty,
    };
    let compared = Value::new(if key.ty.is_none() { item.clone() } else { key_type.clone() }, []);
    c.rehearsal().holds("operator.lt", &compared, &compared)?;
    let is_reversed = c.call(names::BOOL, &[&reverse])?;
    update(c, &list, |b, list| {
        // Each item is sorted with its key, so that the key function is called once for each.
        let (length, pair) = (list.length(b), Type::from(TupleType(vec![key_type, item])));
        let (pairs, merged) = (List::new(b, pair.clone(), length)?, List::new(b, pair, length)?);
        pairs.fill(b, 0, length, |b, index| {
            let item = list.load(b, index);
            let key = match key.ty.is_none() {
                true => Value::none(),
                false => b.call_value(&key, std::slice::from_ref(&item), &[])?,
            };
            Ok(TupleType::pack(b, &[key, item]))
        })?;
        let order =
            Order { member: usize::from(key.ty.is_none()), is_reversed: is_reversed.register() };
        b.while_loop(
            &[1.like(Scalar::I64)],
            |b, width| Ok(b.compare(Relation::Lt, width[0], length)),
            |b, width| {
                order.merge_runs(b, &pairs, &merged, width[0])?;
                pairs.fill(b, 0, length, |b, index| Ok(merged.load(b, index)))?;
                Ok(vec![b.mul(width[0], 2)])
            },
        )?;
        list.fill(b, 0, length, |b, index| {
            let pair = pairs.load(b, index);
            Ok(b.members(&pair)?.swap_remove(1))
        })
    })
}

struct Order {
    /// The member of a pair that is compared.
    member: usize,
    is_reversed: Register,
}

impl Order {
    /// Whether the pair at one index must come before that at another.
    fn precedes(
        &self,
        b: &mut Builder<'_>,
        pairs: &List,
        indices: [Register; 2],
    ) -> Result<Register> {
        let mut keys = vec![];
        for side in 0..2 {
            let index = b.select(self.is_reversed, indices[1 - side], indices[side]);
            let pair = pairs.load(b, index);
            keys.push(b.members(&pair)?.swap_remove(self.member));
        }
        let is_less = b.call("operator.lt", &keys)?;
        b.truth(&is_less)
    }

    /// Merges each two sorted runs of a width into one.
    fn merge_runs(
        &self,
        b: &mut Builder<'_>,
        from: &List,
        to: &List,
        width: Register,
    ) -> Result<()> {
        let (length, span) = (from.length(b), b.mul(width, 2));
        let merge = |b: &mut Builder<'_>, start: &[Register]| {
            let [middle, end] = [width, span].map(|distance| {
                let end = b.add(start[0], distance);
                b.min(end, length)
            });
            b.for_range(start[0], end, &[start[0], middle], |b, position, heads| {
                let (left, right) = (heads[0], heads[1]);
                let has_left = b.compare(Relation::Lt, left, middle);
                let has_right = b.compare(Relation::Lt, right, end);
                let has_both = b.and(has_left, has_right);
                let takes_right = b.if_else(
                    has_both,
                    |b| Ok(vec![self.precedes(b, from, [right, left])?]),
                    |_| Ok(vec![has_right]),
                )?[0];
                let taken = b.select(takes_right, right, left);
                let (pair, next) = (from.load(b, taken), b.add(taken, 1));
                to.store(b, position, &pair)?;
                Ok(vec![b.select(takes_right, left, next), b.select(takes_right, next, right)])
            })?;
            Ok(vec![end])
        };
        let remains =
            |b: &mut Builder<'_>, start: &[Register]| Ok(b.compare(Relation::Lt, start[0], length));
        b.while_loop(&[0.like(Scalar::I64)], remains, merge).map(drop)
    }
}
