//! Branches and loops in a routine. A value made inside one leaves it only as one of its results.

use treadle_builtins::NumberType::I64;
use treadle_core::prelude::*;

use super::{Context, Expr, IntoExpr};

impl<'r> Context<'r> {
    /// Runs `code`, with its loops written out if all the extents are constants of at most `limit`.
    /// Every index is then a constant, which keeps a local array in registers.
    pub fn unrolled<T>(&self, limit: i64, extents: &[Expr<'r>], code: impl FnOnce() -> T) -> T {
        let is_small = extents.iter().all(|extent| extent.known().is_some_and(|n| n <= limit));
        let before = self.unrolls.replace(is_small);
        let result = code();
        self.unrolls.set(before);
        result
    }

    /// Runs `body` if a boolean is true.
    pub fn when(&'r self, condition: Expr<'r>, body: impl FnOnce()) {
        let body = || {
            body();
            self.none()
        };
        self.choose(condition, body, || self.none());
    }

    /// `yes() if condition else no()`, computing only one. Both must give the same type.
    pub fn choose(
        &'r self,
        condition: Expr<'r>,
        yes: impl FnOnce() -> Expr<'r>,
        no: impl FnOnce() -> Expr<'r>,
    ) -> Expr<'r> {
        if let Some(known) = condition.known() {
            return if known == 0 { no() } else { yes() };
        }
        let otherwise = self.write(|b| {
            let [taken, otherwise] = [(); 2].map(|()| b.add_block(&[]).0);
            b.branch(condition.register(), taken, otherwise);
            b.switch_to(taken);
            Ok(otherwise)
        });
        let first = yes().value();
        let join = otherwise.and_then(|otherwise| {
            self.write(|b| {
                let (join, results) = b.add_block_of(first.registers.iter().map(|r| r.ty()));
                b.jump(join, &first.registers);
                b.switch_to(otherwise);
                Ok((join, results))
            })
        });
        let second = no().value();
        let results = join.and_then(|(join, results)| {
            self.write(|b| {
                b.jump(join, &second.registers);
                b.switch_to(join);
                Ok(results)
            })
        });
        self.expr(Value::new(first.ty, results.unwrap_or_default()))
    }

    /// Replaces a state with what `body` makes of it for as long as `condition` holds of it. The
    /// state keeps its types. This loop is never written out.
    pub fn iterate<const N: usize>(
        &'r self,
        initial: [Expr<'r>; N],
        condition: impl Fn([Expr<'r>; N]) -> Expr<'r>,
        body: impl Fn([Expr<'r>; N]) -> [Expr<'r>; N],
    ) -> [Expr<'r>; N] {
        let flatten = |state: [Expr<'r>; N]| -> Vec<_> {
            state.iter().flat_map(|part| part.value().registers).collect()
        };
        let opened = self.write(|b| {
            let registers = flatten(initial);
            let (header, parameters) = b.add_block_of(registers.iter().map(|r| r.ty()));
            b.jump(header, &registers);
            b.switch_to(header);
            Ok(([header, b.add_block(&[]).0, b.add_block(&[]).0], parameters))
        });
        let (blocks, parameters) = opened.unzip();
        let mut parameters = parameters.into_iter().flatten();
        let state = initial.map(|part| {
            let Value { ty, registers, .. } = part.value();
            self.expr(Value::new(ty, parameters.by_ref().take(registers.len())))
        });
        let more = condition(state);
        if let Some([_, inside, after]) = blocks {
            self.write(|b| {
                b.branch(more.register(), inside, after);
                b.switch_to(inside);
                Ok(())
            });
        }
        let next = in_types_of(state, body(state));
        if let Some([header, _, after]) = blocks {
            self.write(|b| {
                b.jump(header, &flatten(next));
                b.switch_to(after);
                Ok(())
            });
        }
        state
    }

    /// As [`iterate`](Self::iterate), but written out inside [`unrolled`](Self::unrolled) for as
    /// long as the condition is a constant.
    pub fn repeat<const N: usize>(
        &'r self,
        mut state: [Expr<'r>; N],
        condition: impl Fn([Expr<'r>; N]) -> Expr<'r>,
        body: impl Fn([Expr<'r>; N]) -> [Expr<'r>; N],
    ) -> [Expr<'r>; N] {
        while self.unrolls.get() {
            match condition(state).known() {
                Some(0) => return state,
                Some(_) => state = in_types_of(state, body(state)),
                None => break,
            }
        }
        self.iterate(state, condition, body)
    }

    /// Replaces a state with what `body` makes of it and each index from `start` up to `stop`.
    pub fn fold(
        &'r self,
        start: impl IntoExpr<'r>,
        stop: Expr<'r>,
        initial: Expr<'r>,
        body: impl Fn(Expr<'r>, Expr<'r>) -> Expr<'r>,
    ) -> Expr<'r> {
        let next = |i: Expr<'r>| self.scalar(I64, |w| w.int_exact(IntOp::Add, i.register(), 1));
        let step = |[i, state]: [Expr<'r>; 2]| {
            let state = body(i, state);
            [next(i), state]
        };
        self.repeat([start.beside(stop), initial], |[i, _]| i.lt(stop), step)[1]
    }

    /// Runs `body` with each index from `start` up to `stop`.
    pub fn range(&'r self, start: impl IntoExpr<'r>, stop: Expr<'r>, body: impl Fn(Expr<'r>)) {
        self.fold(start, stop, self.none(), |i, none| {
            body(i);
            none
        });
    }

    /// As [`fold`](Self::fold), over the indices of a shape in C order.
    pub fn fold_indices(
        &'r self,
        shape: &[Expr<'r>],
        initial: Expr<'r>,
        body: &dyn Fn(&[Expr<'r>], Expr<'r>) -> Expr<'r>,
    ) -> Expr<'r> {
        let Some((&extent, inner)) = shape.split_first() else { return body(&[], initial) };
        self.fold(0, extent, initial, |i, state| {
            self.fold_indices(inner, state, &|rest, state| body(&[&[i], rest].concat(), state))
        })
    }

    /// Runs `body` with each index of a shape, in C order.
    pub fn each(&'r self, shape: &[Expr<'r>], body: impl Fn(&[Expr<'r>])) {
        self.fold_indices(shape, self.none(), &|index, none| {
            body(index);
            none
        });
    }

    /// The sum of a term for each index from `start` up to `stop`, in the type of the terms.
    /// `float16`, and a type that decays to `float32`, is accumulated as `float32`.
    pub fn sum(
        &'r self,
        start: impl IntoExpr<'r>,
        stop: Expr<'r>,
        term: impl Fn(Expr<'r>) -> Expr<'r>,
    ) -> Expr<'r> {
        let ty = self.type_of(|| term(stop));
        let zero = self.zero(&crate::reductions::accumulator(&ty));
        self.fold(start, stop, zero, |i, total| total + term(i)).cast(&ty)
    }
}

fn in_types_of<'r, const N: usize>(old: [Expr<'r>; N], new: [Expr<'r>; N]) -> [Expr<'r>; N] {
    std::array::from_fn(|part| new[part].cast(&old[part].ty()))
}
