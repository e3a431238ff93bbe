//! Types as plain data, and the stand-in for a type whose Rust definition is in another library.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use treadle_ir::Name;

use crate::{Type, TypeKind};

thread_local! {
    /// While this is set, a [`Type`] serialises as an index into it.
    static PARTS: RefCell<Option<Vec<Type>>> = const { RefCell::new(None) };
}

/// Runs `code` with [`PARTS`] set, and gives the list as it was left.
fn with_parts<T>(parts: Vec<Type>, code: impl FnOnce() -> T) -> (T, Vec<Type>) {
    struct Restore(Option<Vec<Type>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            PARTS.set(self.0.take());
        }
    }
    let _restore = Restore(PARTS.replace(Some(parts)));
    (code(), PARTS.take().unwrap_or_default())
}

/// A type, one level deep.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Description {
    /// The path of the Rust type that stands for its family.
    pub family: Name,
    /// Its fields in JSON, with an index into `parts` for each type among them.
    pub data: String,
    /// The types among its fields.
    pub parts: Vec<Type>,
    /// Tells apart the types whose serialised form leaves something out, such as a Python class.
    #[serde(skip)]
    pub identity: Option<u64>,
}

impl Description {
    fn of(kind: &dyn TypeKind) -> Self {
        let (data, parts) = with_parts(vec![], || serde_json::to_string(kind).unwrap_or_default());
        Self { family: kind.rust_name().into(), data, parts, identity: None }
    }

    pub(crate) fn family_name(&self) -> Option<String> {
        serde_json::from_str::<Json>(&self.data).ok()?.as_object()?.keys().next().cloned()
    }

    /// The type that it serialises, if this library has the family.
    pub fn parse(&self) -> Option<Type> {
        let parse = || serde_json::from_str::<Box<dyn TypeKind>>(&self.data).ok();
        let kind: Arc<dyn TypeKind> = with_parts(self.parts.clone(), parse).0?.into();
        is_same_family((*kind).rust_name(), &self.family).then(|| Type::of_kind(kind))
    }

    /// Whether a type from [`parse`](Self::parse) has all that was described. One has not if the
    /// family has gained a field since this library was built.
    pub fn is_all_in(&self, parsed: &Type) -> bool {
        let kept = Self::of(parsed.kind()).data;
        let json = |text| serde_json::from_str::<Json>(text).ok();
        let has_more = || json(&kept).zip(json(&self.data)).is_some_and(|(a, b)| contains(&a, &b));
        self.identity.is_none() && (kept == self.data || has_more())
    }
}

/// Whether two values are equal but for fields that only the first has.
fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(whole), Json::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|own| contains(own, part)))
        }
        (Json::Array(whole), Json::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}

/// Whether two paths of Rust types name one family. treadle's own may move within their crates.
pub(crate) fn is_same_family(a: &str, b: &str) -> bool {
    fn ends(path: &str) -> (Option<&str>, Option<&str>) {
        (path.split(':').next(), path.rsplit(':').next())
    }
    a == b || (a.starts_with("treadle_") && ends(a) == ends(b))
}

/// A type that this library cannot rebuild, with the answers that its [`TypeKind`] gave.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ForeignType {
    /// What it is.
    pub description: Description,
    /// How it displays.
    pub text: String,
    /// See [`TypeKind::decays_to`].
    pub decays_to: Option<Type>,
    /// See [`TypeKind::unaligned`].
    pub unaligned: Option<Type>,
    /// See [`TypeKind::is_iterator`].
    pub is_iterator: bool,
    /// See [`TypeKind::base`]. If only part of the type can be rebuilt, it is that part.
    pub base: Option<Type>,
}

#[typetag::serde(name = "foreign")]
impl TypeKind for ForeignType {
    fn decays_to(&self) -> Option<Type> {
        self.decays_to.clone()
    }

    fn unaligned(&self) -> Option<Type> {
        self.unaligned.clone()
    }

    fn is_iterator(&self) -> bool {
        self.is_iterator
    }

    fn base(&self) -> Option<&dyn TypeKind> {
        self.base.as_ref().map(Type::kind)
    }
}

impl fmt::Display for ForeignType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl ForeignType {
    /// What stands for a type in a library that lacks its family.
    pub fn of(ty: &Type) -> Self {
        if let Some(foreign) = ty.get::<Self>() {
            return foreign.clone();
        }
        let mut description = Description::of(ty.kind());
        if description.parse().as_ref() != Some(ty) {
            description.identity = Some(std::ptr::from_ref(ty.kind()).addr() as u64);
        }
        Self {
            description,
            text: ty.to_string(),
            decays_to: ty.decays_to().filter(|other| other != ty),
            unaligned: ty.kind().unaligned().filter(|other| other != ty),
            is_iterator: ty.is_iterator(),
            base: ty.kind().base().and_then(|base| Description::of(base).parse()),
        }
    }

    /// The type itself if this library can rebuild it, and else this stand-in.
    pub fn resolve(self) -> Type {
        match self.description.parse() {
            Some(parsed) if self.description.is_all_in(&parsed) => parsed,
            parsed => Self { base: parsed.or(self.base), ..self }.into(),
        }
    }
}

impl Type {
    /// The index that it serialises as within a [`Description`], if one is being made.
    pub(crate) fn as_part(&self) -> Option<usize> {
        PARTS.with_borrow_mut(|parts| {
            let parts = parts.as_mut()?;
            parts.push(self.clone());
            Some(parts.len() - 1)
        })
    }

    pub(crate) fn is_parsing_description() -> bool {
        PARTS.with_borrow(Option::is_some)
    }

    /// One of the types in the [`Description`] that is being parsed.
    pub(crate) fn part(index: usize) -> Option<Self> {
        PARTS.with_borrow(|parts| parts.as_ref()?.get(index).cloned())
    }

    /// The path of the Rust type of its family, in whichever library that is.
    pub(crate) fn family_path(&self) -> &str {
        self.get::<ForeignType>().map_or(self.kind().rust_name(), |ty| &ty.description.family)
    }
}
