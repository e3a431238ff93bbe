//! Reductions of a whole array by one thread, as methods and as functions of `numpy`.

use treadle_array::ArrayType;
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType};
use treadle_core::prelude::*;

/// The array that is reduced, and whether its NaNs are left out.
struct Elements {
    array: Value,
    ty: Type,
    skips_nan: bool,
}

type Reduction = fn(&Elements, &mut Composer<'_, '_>) -> Composed;

/// Each has a method, a function, and a function with `nan` before its name.
const WITH_NAN_FORMS: [(&str, Reduction); 7] = [
    ("sum", |all, c| accumulating(c, &all.ty, |c, ty| all.sum(c, ty))),
    ("prod", |all, c| accumulating(c, &all.ty, |c, ty| all.product(c, ty))),
    ("mean", Elements::mean),
    ("min", |all, c| all.extreme(c, ["numpy.minimum", "numpy.fmin"])),
    ("max", |all, c| all.extreme(c, ["numpy.maximum", "numpy.fmax"])),
    ("argmin", |all, c| all.position(c, "numpy.less")),
    ("argmax", |all, c| all.position(c, "numpy.greater")),
];

const OTHERS: [(&str, Reduction); 4] = [
    ("any", |all, c| all.tally(c, Constant::Bool(false), "operator.or_")),
    ("all", |all, c| all.tally(c, Constant::Bool(true), "operator.and_")),
    ("count_nonzero", |all, c| all.tally(c, Constant::Int(0), "operator.add")),
    ("ptp", |all, c| {
        let (most, least) =
            (c.call("numpy.max", &[&all.array])?, c.call("numpy.min", &[&all.array])?);
        c.call("numpy.subtract", &[&most, &least])
    }),
];

pub(crate) fn install(registry: &mut Registry) {
    let plain = WITH_NAN_FORMS.into_iter().chain(OTHERS).map(|entry| (entry, false));
    for ((name, reduction), skips_nan) in plain.chain(WITH_NAN_FORMS.map(|entry| (entry, true))) {
        define(registry, name, skips_nan, move |c, arguments| {
            let [array] = exactly(arguments)?;
            reduction(&Elements::of(array, skips_nan)?, c)
        });
    }
    for (name, skips_nan) in [("var", false), ("var", true), ("std", false), ("std", true)] {
        let spread = define(registry, name, skips_nan, move |c, arguments| {
            let [array, .., lost_freedom] = exactly::<5>(arguments)?;
            if !arguments[1..4].iter().all(|argument| argument.ty.is_none()) {
                return Err(Rejection::Mismatch("whole array", array.ty));
            }
            let variance = Elements::of(array, skips_nan)?.variance(c, &lost_freedom)?;
            if name == "std" { c.call("math.sqrt", &[&variance]) } else { Ok(variance) }
        });
        spread.keywords(&["a", "axis", "dtype", "out", "ddof"]);
    }
    define(registry, "dot", false, dot);
    registry.constant("numpy.amin", Constant::symbol("numpy.min"));
    registry.constant("numpy.amax", Constant::symbol("numpy.max"));
}

fn define<'r>(
    registry: &'r mut Registry,
    name: &str,
    skips_nan: bool,
    composite: impl Fn(&mut Composer<'_, '_>, &[Value]) -> Composed + Send + Sync + 'static,
) -> treadle_core::Declared<'r> {
    let function = format!("numpy.{}{name}", if skips_nan { "nan" } else { "" });
    let functions = [function.as_str(), &keys::method(name)];
    composite::define(registry, &functions[..if skips_nan { 1 } else { 2 }], &function, composite)
}

/// The inner product of two vectors, in the type that NumPy gives it.
fn dot(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [a, b] = exactly(arguments)?;
    let (left, right) = (a.ty.require::<ArrayType>()?, b.ty.require::<ArrayType>()?);
    if (left.ndim, right.ndim) != (1, 1) {
        reject!("takes two arrays of one axis");
    }
    let lengths = [c.call(names::LEN, &[&a])?, c.call(names::LEN, &[&b])?];
    let are_equal = c.holds("operator.eq", &lengths[0], &lengths[1])?;
    c.require(&are_equal, "ValueError", "the arrays of a dot product differ in length");
    let (pairs, no) = (c.call("zip", &[&a, &b])?, c.constant(Constant::Bool(false))?);
    let [x, y] = [left, right].map(|array| Value::new(array.element.clone(), []));
    let result = c.rehearsal().call("numpy.multiply", &[&x, &y])?.ty;
    accumulating(c, &result, |c, ty| {
        c.fold(&pairs, no.clone(), |c, total, pair| {
            let [mut x, mut y] = exactly(&c.items(&pair)?)?;
            if *ty != result {
                (x, y) = (c.convert(&x, ty)?, c.convert(&y, ty)?);
            }
            let product = c.call("numpy.multiply", &[&x, &y])?;
            c.call("numpy.add", &[&total, &product])
        })
    })
}

/// The type that a sum of such values is kept in: `float32` for the floats that are narrower.
pub(crate) fn accumulator(ty: &Type) -> Type {
    let single = NumberType::F32.ty();
    let is_narrow = *ty == NumberType::F16.ty() || ty.decays_to().as_ref() == Some(&single);
    if is_narrow { single } else { ty.clone() }
}

/// Reduces values of a type in their [`accumulator`], and rounds once.
fn accumulating(
    c: &mut Composer<'_, '_>,
    ty: &Type,
    reduce: impl FnOnce(&mut Composer<'_, '_>, &Type) -> Composed,
) -> Composed {
    let wider = accumulator(ty);
    let total = reduce(c, &wider)?;
    if wider == *ty { Ok(total) } else { c.convert(&total, ty) }
}

type Step<'f> = &'f dyn Fn(&mut Composer<'_, '_>, Value, Value) -> Composed;

/// Folds the elements of an array in C order.
fn fold_rows(c: &mut Composer<'_, '_>, array: &Value, state: Value, step: Step<'_>) -> Composed {
    match array.ty.require::<ArrayType>()?.ndim {
        0 => {
            let no_index = c.tuple(&[])?;
            let element = c.call(names::GETITEM, &[array, &no_index])?;
            step(c, state, element)
        }
        1 => c.fold(array, state, step),
        _ => c.fold(array, state, |c, state, row| fold_rows(c, &row, state, step)),
    }
}

fn is_nan(c: &mut Composer<'_, '_>, x: &Value) -> Composed {
    c.holds("operator.ne", x, x)
}

impl Elements {
    fn of(array: Value, skips_nan: bool) -> Composed<Self> {
        Ok(Self { ty: array.ty.require::<ArrayType>()?.element.clone(), array, skips_nan })
    }

    fn fold(&self, c: &mut Composer<'_, '_>, start: Value, step: Step<'_>) -> Composed {
        crate::elementwise::fold(c, &self.array, start, fold_rows, &|c, state, element| {
            let next = step(c, state.clone(), element.clone())?;
            if !self.skips_nan {
                return Ok(next);
            }
            let is_skipped = is_nan(c, &element)?;
            c.select(&is_skipped, &state, &next)
        })
    }

    /// The sum, in a type that is at least `ty`.
    fn sum(&self, c: &mut Composer<'_, '_>, ty: &Type) -> Composed {
        let zero = c.write(ty, |b| Ok(b.zero(ty)?.registers))?;
        self.fold(c, zero, &|c, total, element| c.call("operator.add", &[&total, &element]))
    }

    fn product(&self, c: &mut Composer<'_, '_>, ty: &Type) -> Composed {
        let one = c.int(1)?;
        let one = c.convert(&one, ty)?;
        self.fold(c, one, &|c, total, element| c.call("operator.mul", &[&total, &element]))
    }

    fn tally(&self, c: &mut Composer<'_, '_>, start: Constant, operator: &str) -> Composed {
        let start = c.constant(start)?;
        self.fold(c, start, &|c, so_far, element| {
            let truth = c.call(names::BOOL, &[&element])?;
            c.call(operator, &[&so_far, &truth])
        })
    }

    fn count(&self, c: &mut Composer<'_, '_>) -> Composed {
        if !self.skips_nan {
            return c.attribute(&self.array, "size");
        }
        let zero = c.int(0)?;
        self.fold(c, zero, &|c, count, _| c.count_on(&count, 1))
    }

    fn mean(&self, c: &mut Composer<'_, '_>) -> Composed {
        let ty = match NumberType::of(&self.ty) {
            Some(number) if number.is_whole() => NumberType::F64.ty(),
            Some(number) => number.promote(NumberType::F32).ty(),
            None => accumulator(&self.ty),
        };
        let (total, count) = (self.sum(c, &ty)?, self.count(c)?);
        let mean = c.call("operator.truediv", &[&total, &count])?;
        c.convert(&mean, &ty)
    }

    fn variance(&self, c: &mut Composer<'_, '_>, lost_freedom: &Value) -> Composed {
        let mean = self.mean(c)?;
        let (ty, zero) = (mean.ty.require::<NumberType>()?.real().ty(), c.int(0)?);
        let start = c.convert(&zero, &ty)?;
        let total = self.fold(c, start, &|c, total, element| {
            let deviation = c.call("operator.sub", &[&element, &mean])?;
            let mirrored = c.call("numpy.conjugate", &[&deviation])?;
            let square = c.call("operator.mul", &[&deviation, &mirrored])?;
            let square = c.attribute(&square, "real")?;
            c.call("operator.add", &[&total, &square])
        })?;
        let count = self.count(c)?;
        let lost_freedom = if lost_freedom.ty.is_none() { &zero } else { lost_freedom };
        let freedom = c.call("operator.sub", &[&count, lost_freedom])?;
        let freedom = c.call("max", &[&freedom, &zero])?;
        let variance = c.call("operator.truediv", &[&total, &freedom])?;
        c.convert(&variance, &ty)
    }

    /// The first element, which there must be.
    fn first(&self, c: &mut Composer<'_, '_>) -> Composed {
        let (size, zero) = (c.attribute(&self.array, "size")?, c.int(0)?);
        let has_any = c.holds("operator.gt", &size, &zero)?;
        c.require(&has_any, "ValueError", "an array of size zero has no least or greatest element");
        c.call(&keys::method("item"), &[&self.array, &zero])
    }

    /// Folds by the first of two ufuncs, or by the second, which ignores NaN.
    fn extreme(&self, c: &mut Composer<'_, '_>, ufuncs: [&str; 2]) -> Composed {
        let (first, pick) = (self.first(c)?, ufuncs[usize::from(self.skips_nan)]);
        fold_rows(c, &self.array, first, &|c, best, element| c.call(pick, &[&best, &element]))
    }

    /// Where the first element is that no other beats. A NaN beats all or, if skipped, nothing.
    fn position(&self, c: &mut Composer<'_, '_>, beats: &str) -> Composed {
        let start = [self.first(c)?, c.int(0)?, c.int(0)?];
        let start = c.tuple(&start)?;
        let end = fold_rows(c, &self.array, start, &|c, state, element| {
            let [best, found, here] = exactly(&c.items(&state)?)?;
            let by_nan = if self.skips_nan { "operator.lt" } else { "operator.gt" };
            let nans = [is_nan(c, &element)?, is_nan(c, &best)?];
            let wins = [c.holds(beats, &element, &best)?, c.holds(by_nan, &nans[0], &nans[1])?];
            let wins = c.call("operator.or_", &[&wins[0], &wins[1]])?;
            let next = [
                c.select(&wins, &element, &best)?,
                c.select(&wins, &here, &found)?,
                c.count_on(&here, 1)?,
            ];
            c.tuple(&next)
        })?;
        let [best, found, _] = exactly(&c.items(&end)?)?;
        if self.skips_nan {
            let is_number = c.holds("operator.eq", &best, &best)?;
            c.require(&is_number, "ValueError", "every element is NaN");
        }
        Ok(found)
    }
}
