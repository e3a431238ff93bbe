//! The form in which each value crosses. The names of fields and variants are part of the boundary.

mod host_values;
mod ir;
mod types;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::{Array, SmallVec};
use treadle_core::prelude::Name;

use crate::link::{Link, Request, lock};
pub(crate) use host_values::Pushed;
pub(crate) use ir::File;

/// A value that can cross the boundary.
pub(crate) trait Wire: Sized {
    /// Plain data, which is sent as JSON.
    type Form: Serialize + DeserializeOwned;

    fn pack(&self, link: &'static Link) -> Self::Form;

    fn unpack(form: Self::Form, link: &'static Link) -> Self;
}

/// Answers the messages that unpacked values send.
pub(crate) fn serve(request: &Request<'_>) -> bool {
    types::serve(request) || ir::serve(request) || host_values::serve(request)
}

/// Types that cross in their serde form.
macro_rules! wire_plain {
    ($($ty:ty),* $(,)?) => {$(
        impl $crate::wire::Wire for $ty {
            type Form = Self;

            fn pack(&self, _: &'static $crate::link::Link) -> Self {
                Clone::clone(self)
            }

            fn unpack(form: Self, _: &'static $crate::link::Link) -> Self {
                form
            }
        }
    )*};
}

/// A struct that crosses as an object of its fields.
macro_rules! wire_struct {
    ($name:ty { $($field:ident: $ty:ty),* $(,)? }) => {
        const _: () = {
            #[derive(serde::Serialize, serde::Deserialize)]
            pub(crate) struct Form { $($field: <$ty as $crate::wire::Wire>::Form),* }

            impl $crate::wire::Wire for $name {
                type Form = Form;

                fn pack(&self, _link: &'static $crate::link::Link) -> Form {
                    Form { $($field: $crate::wire::Wire::pack(&self.$field, _link)),* }
                }

                fn unpack(_form: Form, _link: &'static $crate::link::Link) -> Self {
                    Self { $($field: <$ty as $crate::wire::Wire>::unpack(_form.$field, _link)),* }
                }
            }
        };
    };
}

/// An enum that crosses as a variant with its fields.
macro_rules! wire_enum {
    ($name:ty { $(
        $variant:ident $(($($item:ident: $item_ty:ty),*))? $({ $($field:ident: $ty:ty),* })?
    ),* $(,)? }) => {
        const _: () = {
            use $crate::wire::Wire;

            #[derive(serde::Serialize, serde::Deserialize)]
            pub(crate) enum Form {$(
                $variant $(($(<$item_ty as Wire>::Form),*))? $({ $($field: <$ty as Wire>::Form),* })?
            ),*}

            impl Wire for $name {
                type Form = Form;

                fn pack(&self, _link: &'static $crate::link::Link) -> Form {
                    match self {$(
                        Self::$variant $(($($item),*))? $({ $($field),* })? => Form::$variant
                            $(($(Wire::pack($item, _link)),*))?
                            $({ $($field: Wire::pack($field, _link)),* })?,
                    )*}
                }

                fn unpack(form: Form, _link: &'static $crate::link::Link) -> Self {
                    match form {$(
                        Form::$variant $(($($item),*))? $({ $($field),* })? => Self::$variant
                            $(($(<$item_ty as Wire>::unpack($item, _link)),*))?
                            $({ $($field: <$ty as Wire>::unpack($field, _link)),* })?,
                    )*}
                }
            }
        };
    };
}

/// A type that crosses as another does, given the conversion in each direction.
macro_rules! wire_as {
    ($name:ty as $other:ty, $to:expr, $from:expr $(,)?) => {
        impl $crate::wire::Wire for $name {
            type Form = <$other as $crate::wire::Wire>::Form;

            fn pack(&self, link: &'static $crate::link::Link) -> Self::Form {
                let convert: fn(&Self) -> $other = $to;
                $crate::wire::Wire::pack(&convert(self), link)
            }

            fn unpack(form: Self::Form, link: &'static $crate::link::Link) -> Self {
                let convert: fn($other) -> Self = $from;
                convert(<$other as $crate::wire::Wire>::unpack(form, link))
            }
        }
    };
}
pub(crate) use {wire_as, wire_enum, wire_plain, wire_struct};

wire_plain!((), bool, u8, u32, u64, usize, i64, i128, String, Name);

// JSON has no NaN and no infinity.
wire_as!(f64 as u64, |real| real.to_bits(), f64::from_bits);

// Such texts name targets and families, so there are few.
wire_as!(&'static str as String, |text| (*text).into(), |text| {
    static KNOWN: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut known = lock(&KNOWN);
    known.get(&*text).copied().unwrap_or_else(|| {
        let text = &*text.leak();
        known.insert(text);
        text
    })
});

impl<T: Wire> Wire for Option<T> {
    type Form = Option<T::Form>;

    fn pack(&self, link: &'static Link) -> Self::Form {
        self.as_ref().map(|value| value.pack(link))
    }

    fn unpack(form: Self::Form, link: &'static Link) -> Self {
        form.map(|form| T::unpack(form, link))
    }
}

impl<T: Wire, E: Wire> Wire for Result<T, E> {
    type Form = Result<T::Form, E::Form>;

    fn pack(&self, link: &'static Link) -> Self::Form {
        self.as_ref().map(|value| value.pack(link)).map_err(|error| error.pack(link))
    }

    fn unpack(form: Self::Form, link: &'static Link) -> Self {
        form.map(|form| T::unpack(form, link)).map_err(|form| E::unpack(form, link))
    }
}

impl<T: Wire> Wire for Box<T> {
    type Form = Box<T::Form>;

    fn pack(&self, link: &'static Link) -> Self::Form {
        Box::new(T::pack(self, link))
    }

    fn unpack(form: Self::Form, link: &'static Link) -> Self {
        Box::new(T::unpack(*form, link))
    }
}

macro_rules! wire_list {
    ($([$($bounds:tt)*] $list:ty, $item:ty;)*) => {$(
        impl<$($bounds)*> Wire for $list {
            type Form = Vec<<$item as Wire>::Form>;

            fn pack(&self, link: &'static Link) -> Self::Form {
                self.iter().map(|item| item.pack(link)).collect()
            }

            fn unpack(form: Self::Form, link: &'static Link) -> Self {
                form.into_iter().map(|form| <$item>::unpack(form, link)).collect()
            }
        }
    )*};
}

wire_list! {
    [T: Wire] Vec<T>, T;
    [T: Wire] Arc<[T]>, T;
    [A: Array<Item: Wire>] SmallVec<A>, A::Item;
}

macro_rules! wire_tuple {
    ($($item:ident $index:tt),*) => {
        impl<$($item: Wire),*> Wire for ($($item,)*) {
            type Form = ($($item::Form,)*);

            fn pack(&self, link: &'static Link) -> Self::Form {
                ($(self.$index.pack(link),)*)
            }

            fn unpack(form: Self::Form, link: &'static Link) -> Self {
                ($($item::unpack(form.$index, link),)*)
            }
        }
    };
}

wire_tuple!(A 0, B 1);
wire_tuple!(A 0, B 1, C 2);
