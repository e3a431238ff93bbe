//! The types of times, their boxing, and conversions between units.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::{Number, NumberType, formula};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

use crate::{NAT, Unit};

/// Whether a time is a point or a length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// `datetime64`, counted from the start of 1970.
    DateTime,
    /// `timedelta64`.
    TimeDelta,
}

/// The type of a `datetime64` or a `timedelta64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeType {
    /// Which of the two it is.
    pub kind: Kind,
    /// What it counts.
    pub unit: Unit,
}

#[typetag::serde(name = "time")]
impl TypeKind for TimeType {}

impl fmt::Display for TimeType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}

impl TimeType {
    fn from_dtype(dtype: &DType) -> Option<Result<Self, String>> {
        let (kind, unit) = match dtype {
            DType::DateTime(unit) => (Kind::DateTime, unit),
            DType::TimeDelta(unit) => (Kind::TimeDelta, unit),
            _ => return None,
        };
        Some(unit.parse().map(|unit| Self { kind, unit }))
    }

    fn dtype(self) -> DType {
        match self.kind {
            Kind::DateTime => DType::DateTime(self.unit.to_string().into()),
            Kind::TimeDelta => DType::TimeDelta(self.unit.to_string().into()),
        }
    }

    /// Its own unit, or days for a date in months that meets a fixed length.
    fn unit_beside(self, other: Unit) -> Unit {
        match (self.kind, self.unit, other) {
            (Kind::DateTime, Unit::Months(_), Unit::Attoseconds(_)) => Unit::DAY,
            _ => self.unit,
        }
    }

    /// The unit in which two times meet.
    pub(crate) fn common_unit(self, other: Self) -> Option<Unit> {
        self.unit_beside(other.unit).common(other.unit_beside(self.unit))
    }

    /// What its count is multiplied by to be one of another unit, once any months are days.
    fn factor(self, to: Self) -> Option<i64> {
        self.unit_beside(to.unit).count_of(to.unit).filter(|_| self.kind == to.kind)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|_: &TimeType| Ok(Model::sequence([NumberType::I64.ty()])));
    registry.boxing::<TimeType>(TimeBoxing);
    for (name, kind) in
        [("numpy.datetime64", Kind::DateTime), ("numpy.timedelta64", Kind::TimeDelta)]
    {
        registry.constant(name, Type::from(TimeType { kind, unit: Unit::Generic }).to_constant());
    }
    registry.conversion(
        "time.convert",
        |_, from, to| from.get::<TimeType>()?.factor(*to.get()?).map(|_| Conversion::Promotion),
        convert,
    );
    registry.unification(|_, a, b| {
        let (a, b) = (*a.get::<TimeType>()?, *b.get::<TimeType>()?);
        let both = TimeType { unit: a.common_unit(b)?, ..a };
        a.factor(both).and(b.factor(both)).map(|_| both.into())
    });
}

fn convert(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (from, to) = (*call[0].ty.require::<TimeType>()?, *call.result.require::<TimeType>()?);
    let factor =
        from.factor(to).ok_or_else(|| b.error(format!("cannot convert {from} to {to}")))?;
    let count = b.members(&call[0])?;
    let converted = formula::lower(b, &count, |count| {
        let [count] = formula::exactly(count)?;
        let fixed = match (from.unit, to.unit) {
            (Unit::Months(months), Unit::Attoseconds(_)) => first_day(count * months as i64),
            _ => count,
        };
        Ok(vec![(fixed * factor).unless(count.eq(NAT), count)])
    })?;
    call.returns(converted.registers)
}

/// The day on which a month starts, both counted from the start of 1970.
fn first_day(month: Number<'_>) -> Number<'_> {
    /// From March of the year 0 to 1970. Years that start in March end with their leap day.
    const EPOCH: (i64, i64) = (1970 * 12 - 2, 719_468);
    let (year, month) = (month + EPOCH.0).divmod(month.constant(12));
    year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 - EPOCH.1
}

struct TimeBoxing;

impl Boxing for TimeBoxing {
    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        TimeType::from_dtype(dtype).map(|time| time.map(Type::from))
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        ty.get::<TimeType>().map(|time| time.dtype())
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        self.dtype(compiler, ty).map(Passing::Scalar).ok_or_else(|| format!("{ty} is not a time"))
    }

    /// It also takes a time in a longer unit.
    fn unbox(
        &self,
        _: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let count = || {
            let HostValue::Scalar(dtype, bytes) = value else { return None };
            let (from, to) = (TimeType::from_dtype(dtype)?.ok()?, ty.get::<TimeType>()?);
            let factor = from.unit.count_of(to.unit).filter(|_| from.kind == to.kind)?;
            let count = i64::from_le_bytes(bytes[..].try_into().ok()?);
            if count == NAT { Some(NAT) } else { count.checked_mul(factor) }
        };
        out.push(count().ok_or_else(|| value.unfit_for(ty))? as u64);
        Ok(())
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let dtype = self.dtype(compiler, ty).ok_or_else(|| format!("{ty} is not a time"))?;
        Ok(HostValue::Scalar(dtype, words[0].to_le_bytes()[..].into()))
    }
}
