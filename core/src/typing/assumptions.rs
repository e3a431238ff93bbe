//! What templates learn late in a kernel and need earlier in it.
//!
//! Inference runs forwards, but the type of `items = []` depends on what is appended afterwards,
//! perhaps in another function. The template that sees the later use records an *assumption*, and
//! the kernel is typed again from the start, until a round adds none. Errors count only in that
//! last round.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_ir::{Diagnostic, ErrorKind};

use super::Typing;
use crate::{Result, Type};

/// Assumptions that still change after this many rounds grow without end.
const MAX_ROUNDS: usize = 200;

/// The assumptions of one kernel, by the digest of their keys.
#[derive(Clone, Default)]
pub(crate) struct Assumptions {
    /// Those that hold throughout this round.
    current: Round,
    /// Those that the next round will have.
    pub(super) next: Round,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Round {
    types: FxHashMap<u64, Type>,
    flags: FxHashSet<u64>,
}

pub(super) fn digest(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

impl Typing<'_> {
    /// The type that earlier rounds of typing have [assumed](Self::assume) for a key.
    pub fn assumed(&self, key: impl Hash) -> Option<Type> {
        self.functions.borrow().assumptions.current.types.get(&digest(key)).cloned()
    }

    /// Records a type for a key, unified with the one that the key has. If that changes it, the
    /// kernel is typed again. Begin a key with a string of the extension's own; an
    /// [`Expression::id`](super::Expression::id) in it ties the type to a place in the kernel.
    pub fn assume(&self, key: impl Hash, ty: &Type) -> Result<()> {
        let key = digest(key);
        let old = self.functions.borrow().assumptions.next.types.get(&key).cloned();
        let old = old.as_ref().unwrap_or(ty);
        let unified = self.unify(old, ty).ok_or_else(|| {
            Diagnostic::new(ErrorKind::Typing, format!("no one type holds both {old} and {ty}"))
        })?;
        self.functions.borrow_mut().assumptions.next.types.insert(key, unified);
        Ok(())
    }

    /// Whether earlier rounds of typing have [set a flag](Self::set_flag).
    pub fn has_flag(&self, key: impl Hash) -> bool {
        self.functions.borrow().assumptions.current.flags.contains(&digest(key))
    }

    /// Sets a flag that changes what types mean. If it is new, the kernel is typed again with all
    /// its flags but none of the types that were [assumed](Self::assume) without this one.
    pub fn set_flag(&self, key: impl Hash) {
        self.functions.borrow_mut().assumptions.next.flags.insert(digest(key));
    }

    /// Repeats a round of typing until it assumes nothing new.
    pub(super) fn until_settled<T>(&self, round: impl Fn() -> Result<T>) -> Result<T> {
        for _ in 0..MAX_ROUNDS {
            let outcome = round();
            let mut table = self.functions.borrow_mut();
            let Assumptions { current, next } = &mut table.assumptions;
            if current == next {
                return outcome;
            }
            if current.flags != next.flags {
                next.types.clear();
            }
            current.clone_from(next);
            table.forget_all();
        }
        let problem = "the types of the kernel's lists and objects grow without end";
        Err(Diagnostic::new(ErrorKind::Typing, problem))
    }
}
