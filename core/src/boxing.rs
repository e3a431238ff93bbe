//! Boxing: from a host value to its type and its scalars, and back.
//!
//! One unboxing serves kernel arguments and captured constants alike, and artifacts too if it is
//! described by a [`Passing`]. Failures are plain sentences; the caller adds the argument's name or
//! the user's line.

use treadle_ir::Constant;
use treadle_runtime::passing::{Casting, Passing};
use treadle_runtime::{Arguments, DType, ElementRef, HostValue, word_of};

use crate::registry::{Entry, catch_panic};
use crate::{ClassType, Compiler, ConstantType, MemberLayout, Type};

/// How the values of one family of types cross between host and device.
pub trait Boxing: Send + Sync + 'static {
    /// The type of a host value; `None` if the value is not this family's. It runs at every launch.
    fn type_of(&self, _compiler: &Compiler, _value: &HostValue) -> Option<Result<Type, String>> {
        None
    }

    /// The type of array elements and NumPy scalars; `None` if it is not this family's.
    fn type_of_dtype(&self, _compiler: &Compiler, _dtype: &DType) -> Option<Result<Type, String>> {
        None
    }

    /// The element type of an array of this type's values, if they have one.
    fn dtype(&self, _compiler: &Compiler, _ty: &Type) -> Option<DType> {
        None
    }

    /// Describes as plain data how a host value becomes the scalars of the type's model, or says why
    /// that cannot be done. Unboxing follows from it, and so can compiling ahead of time.
    fn passing(&self, _compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        Err(format!("the boxing of {ty} does not describe it with a `Passing`"))
    }

    /// Pushes the scalars of a value in the order of the type's model. Under an explicit
    /// signature the value's own type may be any that converts to `ty`.
    ///
    /// By default it follows [`passing`](Self::passing). One that is written beside that, to accept
    /// more values or to be quicker, must push the same words for those that both accept.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        self.passing(compiler, ty)?.unbox(value, Casting::Unsafe, out)
    }

    /// Whether every value that is just as a type's [`passing`](Self::passing) describes has that type:
    /// a record of that class whose fields have the types of the model's members, or an
    /// [`ElementRef`] of that dtype in host memory. Such values then get a shortcut by default, and a
    /// repeated launch runs none of the extension's code for them.
    fn is_typed_by_passing(&self) -> bool {
        false
    }

    /// A quicker way to pass values of the type `own` as a `ty`, if there is one.
    ///
    /// By default there is one for a type that is passed as a [`Passing::Scalar`] of a dtype that is
    /// its own: a [`HostValue::Scalar`] of that dtype is taken to have the type. See also
    /// [`is_typed_by_passing`](Self::is_typed_by_passing).
    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let passing = (own == ty).then(|| self.passing(compiler, ty).ok())??;
        compiler.shortcut_by(passing, ty, self.is_typed_by_passing())
    }

    /// The host value with these scalars.
    fn boxed(&self, _compiler: &Compiler, ty: &Type, _words: &[u64]) -> Result<HostValue, String> {
        Err(format!("a value of type {ty} cannot be read back from a device"))
    }
}

/// Unboxes a value and gives true if its own type is exactly the one that the shortcut was made for.
/// It may give false for any value, and must do nothing but push: a launch then starts again and
/// asks every extension.
pub type Shortcut<T = HostValue> = Box<dyn Fn(&T, &mut Arguments) -> bool + Send + Sync>;

type Answer = Option<Result<Type, String>>;

impl Compiler {
    /// The type of a host value.
    pub fn type_of(&self, value: &HostValue) -> Result<Type, String> {
        let answer = self.ask_all(|boxing| boxing.type_of(self, value), || value.describe());
        match (answer, value) {
            (Some(answer), _) => answer,
            (None, HostValue::Scalar(dtype, _)) => self.type_of_dtype(dtype),
            (None, _) => Err(format!("no extension has a type for {}", value.describe())),
        }
    }

    /// The type of the elements of an array.
    pub fn type_of_dtype(&self, dtype: &DType) -> Result<Type, String> {
        let answer = self.ask_all(|boxing| boxing.type_of_dtype(self, dtype), || dtype.to_string());
        answer.unwrap_or_else(|| Err(format!("no extension has a type for the dtype {dtype}")))
    }

    fn ask_all(&self, ask: impl Fn(&dyn Boxing) -> Answer, what: impl Fn() -> String) -> Answer {
        let mut answers = smallvec::SmallVec::<[_; 1]>::new();
        for (_, entry) in &self.registry.boxings {
            match entry.run(&ask) {
                Ok(None) => {}
                Ok(Some(answer)) => answers.push((entry, answer)),
                Err(fault) => return Some(Err(fault.message.clone())),
            }
        }
        let extensions = answers.iter().map(|(entry, _)| &entry.extension);
        match self.registry.break_tie(extensions, || format!("a type for {}", what())) {
            Ok(winner) => winner.map(|index| answers.swap_remove(index).1),
            Err(clash) => Some(Err(clash.message.clone())),
        }
    }

    fn boxing(&self, ty: &Type) -> Result<&Entry<dyn Boxing>, String> {
        let entry =
            self.registry.for_family(&self.registry.boxings, ty, || format!("boxing of {ty}"));
        let entry = entry.map_err(|clash| clash.message.clone())?;
        entry.ok_or_else(|| format!("a value of type {ty} cannot be passed to a kernel"))
    }

    /// The element type of an array of this type's values, if they have one.
    pub fn dtype(&self, ty: &Type) -> Option<DType> {
        self.boxing(ty).ok()?.run(|boxing| boxing.dtype(self, ty)).ok()?
    }

    /// How a value of a type is passed, as plain data that is checked against the type's model.
    pub fn passing(&self, ty: &Type) -> Result<Passing, String> {
        let entry = self.boxing(ty)?;
        let described = entry.run(|boxing| boxing.passing(self, ty));
        let described = described.map_err(|fault| fault.message.clone())?;
        let passing = described.or_else(|reason| self.passing_as_number(ty).ok_or(reason))?;
        let layout = self.layout(ty).map_err(|error| error.message.clone())?;
        let (given, wanted) = (passing.scalars(), layout.scalars);
        // A dtype that NumPy lacks has only a size, so integers may stand for floats.
        if !given.iter().map(|s| s.as_integer()).eq(wanted.iter().map(|s| s.as_integer())) {
            return Err(format!(
                "the extension '{}' passes {ty} as {given:?}, but its model has {wanted:?}",
                entry.extension
            ));
        }
        Ok(passing)
    }

    /// A type that stands for one of NumPy's numbers or times needs no description.
    fn passing_as_number(&self, ty: &Type) -> Option<Passing> {
        use DType::{Bool, Complex, DateTime, Float, Int, TimeDelta, UInt};
        let dtype = self.dtype(ty).filter(|dtype| self.type_of_dtype(dtype).as_ref() == Ok(ty))?;
        matches!(
            dtype,
            Bool | Int(_) | UInt(_) | Float(_) | Complex(_) | DateTime(_) | TimeDelta(_)
        )
        .then_some(Passing::Scalar(dtype))
    }

    /// The [`Passing::Struct`] of this class whose fields are the members of a type's model.
    pub fn passing_of_members(&self, ty: &Type, class: &str) -> Result<Passing, String> {
        let layout = self.layout(ty).map_err(|error| error.message.clone())?;
        let fields = layout.members.iter().map(|member| {
            let passing = match &member.ty {
                Some(ty) => self.passing(ty)?,
                None => Passing::of_scalar(layout.scalars[member.scalars.start]),
            };
            Ok((member.name.to_string(), passing))
        });
        Ok(Passing::Struct { class: class.into(), fields: fields.collect::<Result<_, String>>()? })
    }

    /// The default of [`Boxing::shortcut`], for values whose own type is `ty`.
    #[doc(hidden)]
    pub fn shortcut_by(
        &self,
        passing: Passing,
        ty: &Type,
        is_typed_by_it: bool,
    ) -> Option<Shortcut> {
        match passing.clone() {
            Passing::Scalar(dtype) => {
                self.type_of_dtype(&dtype).ok().filter(|found| found == ty)?;
                Some(Box::new(move |value, out| {
                    let fits = match (value, value.downcast()) {
                        (HostValue::Scalar(given, _), _) => *given == dtype,
                        (_, Some(ElementRef(given))) if is_typed_by_it => {
                            given.dtype == dtype && given.residence.is_host()
                        }
                        _ => false,
                    };
                    fits && passing.unbox(value, Casting::Unsafe, out).is_ok()
                }))
            }
            Passing::Struct { class, fields } if is_typed_by_it => {
                let of_member = |member: &MemberLayout| {
                    let ty = std::slice::from_ref(member.ty.as_ref()?);
                    self.shortcuts(ty, ty)
                };
                let members = self.layout(ty).ok()?.members;
                let each: Vec<_> = members.iter().map(of_member).collect::<Option<_>>()?;
                (each.len() == fields.len()).then(|| -> Shortcut {
                    Box::new(move |value, out| {
                        let HostValue::Record(record) = value else { return false };
                        let values = record.fields.iter().map(|(_, own)| std::slice::from_ref(own));
                        record.is_a(&class, fields.iter().map(|(name, _)| &**name))
                            && each.iter().zip(values).all(|(unbox, value)| unbox(value, out))
                    })
                })
            }
            _ => None,
        }
    }

    /// The [`Shortcut`] that passes a list of values of their `own` types as some `types`, if each
    /// has one. A type has none if its extension is overridden by another that boxes, since that
    /// may claim some of its values.
    pub fn shortcuts(&self, own: &[Type], types: &[Type]) -> Option<Shortcut<[HostValue]>> {
        if own.len() != types.len() {
            return None;
        }
        let boxers = || self.registry.boxings.iter().map(|(_, entry)| &entry.extension);
        let of_type = |(own, ty)| {
            let entry = self.boxing(ty).ok()?;
            let is_beaten = boxers().any(|other| self.registry.beats(other, &entry.extension));
            entry.run(|boxing| boxing.shortcut(self, own, ty)).ok()?.filter(|_| !is_beaten)
        };
        let each: Vec<_> = own.iter().zip(types).map(of_type).collect::<Option<_>>()?;
        Some(Box::new(move |values, out| {
            // After a panic the launch takes the long way, whose error names the extension.
            let unbox_all = || each.iter().zip(values).all(|(unbox, value)| unbox(value, out));
            values.len() == each.len() && catch_panic("a shortcut", unbox_all).unwrap_or(false)
        }))
    }

    /// Pushes the scalars of a host value as a `ty`.
    pub fn unbox(&self, ty: &Type, value: &HostValue, out: &mut Arguments) -> Result<(), String> {
        let outcome = self.boxing(ty)?.run(|boxing| boxing.unbox(self, ty, value, out));
        outcome.map_err(|fault| fault.message.clone())?
    }

    /// The host value of a `ty` with these scalars.
    pub fn boxed(&self, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let outcome = self.boxing(ty)?.run(|boxing| boxing.boxed(self, ty, words));
        outcome.map_err(|fault| fault.message.clone())?
    }

    /// The host value of a `ty` that lies in these bytes as its members do.
    pub fn boxed_from_memory(&self, ty: &Type, bytes: &[u8]) -> Result<HostValue, String> {
        let mut words = vec![];
        self.read_words(ty, bytes, &mut words)?;
        self.boxed(ty, &words)
    }

    fn read_words(&self, ty: &Type, bytes: &[u8], words: &mut Vec<u64>) -> Result<(), String> {
        let layout = self.layout(ty).map_err(|error| error.message.clone())?;
        if layout.storage.is_some()
            || layout.non_scalar().is_some()
            || (bytes.len() as u64) < layout.size
        {
            return Err(format!("a value of type {ty} cannot be read from {} bytes", bytes.len()));
        }
        for member in &layout.members {
            let rest = &bytes[member.offset as usize..];
            match &member.ty {
                Some(ty) => self.read_words(ty, rest, words)?,
                None => {
                    let own = &rest[..layout.scalars[member.scalars.start].bytes() as usize];
                    words.push(word_of(own));
                }
            }
        }
        Ok(())
    }
}

/// The boxing of core's types that have one value and so no scalars.
pub(crate) struct Singleton(pub fn(&HostValue) -> Option<Type>);

impl Singleton {
    pub const CONSTANTS: Self = Self(|value| match value {
        HostValue::None => Some(Type::none()),
        HostValue::Str(text) => Some(ConstantType(Constant::Str(text.clone())).into()),
        other => other.downcast::<ConstantType>().cloned().map(Type::from),
    });
    pub const CLASSES: Self =
        Self(|value| Some(ClassType(value.downcast::<Type>()?.clone()).into()));
}

impl Boxing for Singleton {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Answer {
        self.0(value).map(Ok)
    }

    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        match ty.only_value() {
            Some(Constant::None) => Ok(Passing::None),
            Some(Constant::Str(text)) => Ok(Passing::Text(text.to_string())),
            _ => Err(format!("{ty} exists only in this process")),
        }
    }

    fn unbox(
        &self,
        _: &Compiler,
        ty: &Type,
        value: &HostValue,
        _: &mut Arguments,
    ) -> Result<(), String> {
        let fits = self.0(value).as_ref() == Some(ty);
        if fits { Ok(()) } else { Err(value.unfit_for(ty)) }
    }

    fn shortcut(&self, _: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        (own.is_none() && ty.is_none())
            .then(|| -> Shortcut { Box::new(|value, _| matches!(value, HostValue::None)) })
    }

    fn boxed(&self, _: &Compiler, ty: &Type, _: &[u64]) -> Result<HostValue, String> {
        Ok(match (ty.only_value(), ty.get::<ClassType>()) {
            (Some(Constant::Str(text)), _) => HostValue::Str(text.clone()),
            (_, Some(class)) => HostValue::object(class.0.clone()),
            (Some(Constant::None) | None, _) => HostValue::None,
            (Some(other), _) => HostValue::object(ConstantType(other.clone())),
        })
    }
}
