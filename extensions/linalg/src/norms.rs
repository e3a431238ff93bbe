//! `linalg.norm` of vectors and matrices. As in NumPy, squares are summed with no scaling.

use treadle_builtins::NumberType::{self, F32, F64};
use treadle_core::prelude::*;
use treadle_numpy::routine::{Context, Expr, Outcome, Reduction, View, define};

use crate::REGISTER_EXTENT;

pub(crate) fn install(registry: &mut Registry) {
    define(registry, "numpy.linalg.norm", "x, ord=None, axis=None, keepdims=False", norm);
}

fn norm<'r>(r: &'r Context<'r>, [x, order, axis, keepdims]: [Expr<'r>; 4]) -> Outcome<'r> {
    let array = x.array()?;
    let own = Some(array.number()?).filter(|own| !own.is_whole()).unwrap_or(F64);
    let (reduction, norm) =
        (Reduction::new(&array, axis, keepdims)?, Norm { r, ty: own.promote(F32) });
    let known = match order.operand().constant {
        Some(Constant::Int(order)) => Some(order as f64),
        Some(Constant::Float(order)) => Some(order),
        _ => None,
    };
    let (rank, infinity) = (reduction.part_shape().len(), f64::INFINITY);
    let is_frobenius = matches!(order.operand().as_str(), Some("fro" | "f"));
    let of_part: &dyn Fn(&View<'r>) -> Expr<'r> = match (rank, known) {
        _ if order.is_none() && (axis.is_none() || rank <= 2) => &|part| norm.euclidean(part),
        (2, _) if is_frobenius => &|part| norm.euclidean(part),
        (1, _) if order.number().is_ok() && !order.is_array_like() => {
            &|vector| norm.of_vector(vector, order.to(F64))
        }
        (2, Some(p)) if p.abs() == 1.0 || p.abs() == infinity => &move |matrix| {
            let rows = if p.abs() == 1.0 { matrix.with_last(&[r.int(0)]) } else { matrix.clone() };
            norm.extreme(rows.shape()[0], p > 0.0, |i| norm.sum(&rows.at(&[i]), |x| x.abs()))
        },
        (2, _) => reject!("the order of a matrix norm must be 'fro', or a constant ±1 or ±inf"),
        (1, _) => reject!("the order of a vector norm must be a number, not {}", order.ty()),
        _ => reject!("takes the norm of a vector or a matrix, not of {rank} axes"),
    };
    Ok(reduction
        .run(|part| r.unrolled(REGISTER_EXTENT, part.shape(), || of_part(&part)).to(own.real())))
}

#[derive(Clone, Copy)]
struct Norm<'r> {
    r: &'r Context<'r>,
    /// The type that elements are converted to.
    ty: NumberType,
}

impl<'r> Norm<'r> {
    fn sum(self, array: &View<'r>, term: impl Fn(Expr<'r>) -> Expr<'r>) -> Expr<'r> {
        array.fold(self.r.zero(&self.ty.real().ty()), |total, x| total + term(x.to(self.ty)))
    }

    fn euclidean(self, array: &View<'r>) -> Expr<'r> {
        self.sum(array, |x| (x * x.conj()).real()).sqrt()
    }

    /// The greatest or least of some magnitudes.
    fn extreme(
        self,
        count: Expr<'r>,
        is_max: bool,
        item: impl Fn(Expr<'r>) -> Expr<'r>,
    ) -> Expr<'r> {
        let r = self.r;
        r.require(count.gt(0) | r.bool(is_max), "an axis of size zero has no least element", &[]);
        let start = r.float(if is_max { 0.0 } else { f64::INFINITY }).to(self.ty.real());
        r.fold(
            0,
            count,
            start,
            |i, best| if is_max { best.max(item(i)) } else { best.min(item(i)) },
        )
    }

    /// The branches fold away for a constant order.
    fn of_vector(self, vector: &View<'r>, order: Expr<'r>) -> Expr<'r> {
        let (r, real) = (self.r, self.ty.real());
        let magnitude = |i| vector.get(&[i]).to(self.ty).abs();
        let power = |x, exponent: Expr<'r>| r.call("numpy.power", &[x, exponent.to(real)]);
        let cases: [(f64, &dyn Fn() -> Expr<'r>); 5] = [
            (2.0, &|| self.euclidean(vector)),
            (1.0, &|| self.sum(vector, |x| x.abs())),
            (0.0, &|| self.sum(vector, |x| x.ne(0).to(real))),
            (f64::INFINITY, &|| self.extreme(vector.size(), true, magnitude)),
            (-f64::INFINITY, &|| self.extreme(vector.size(), false, magnitude)),
        ];
        let general = || power(self.sum(vector, |x| power(x.abs(), order)), r.float(1.0) / order);
        switch(r, order, &cases, &general)
    }
}

fn switch<'r>(
    r: &'r Context<'r>,
    key: Expr<'r>,
    cases: &[(f64, &dyn Fn() -> Expr<'r>)],
    default: &dyn Fn() -> Expr<'r>,
) -> Expr<'r> {
    let [(value, case), rest @ ..] = cases else { return default() };
    r.choose(key.eq(*value), case, || switch(r, key, rest, default))
}
