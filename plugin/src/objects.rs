//! What stays on its own side and crosses as a number.
//!
//! - An *object* is lent under a new number each time that it is sent, until the receiver drops its
//!   [`Remote`]. Sent back, it is the original again.
//! - Types and source files are *interned*: they keep their numbers for ever, and a receiver asks for
//!   the contents of a number when it first meets it.

use std::any::Any;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use treadle_core::TargetInfo;
use treadle_core::prelude::{Compiler, Options, Type};
use treadle_core::runtime::Owner;

use crate::link::{Link, Request, lock, messages};
use crate::wire::{File, Wire};

/// A number, and which side gave it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Reference {
    Sender(u64),
    Receiver(u64),
}

type WeakOwner = Weak<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct Tables {
    /// The last number given, and the objects that are out.
    lent: Mutex<(u64, FxHashMap<u64, Owner>)>,
    /// Local copies of objects that are compared by address, by the address of the original.
    copies: Mutex<FxHashMap<u64, (WeakOwner, Remote)>>,
    pub types: Interned<Type>,
    pub files: Interned<File>,
    /// The plugin's stand-in for each compiler. Each set of option values counts as one.
    pub compilers: Recent<Compiler>,
    /// The plugin's copy of what kernels are compiled with and for.
    pub settings: Recent<(Compiler, Options, TargetInfo)>,
}

/// The last few objects that the other side was asked to make, by what they were made from.
pub(crate) struct Recent<K>(Mutex<Vec<(K, Owner)>>);

impl<K> Default for Recent<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K> Recent<K> {
    const KEPT: usize = 32;

    pub fn find(&self, is_key: impl Fn(&K) -> bool, make: impl FnOnce() -> (K, Owner)) -> Owner {
        if let Some((_, known)) = lock(&self.0).iter().rfind(|(key, _)| is_key(key)) {
            return known.clone();
        }
        let (key, made) = make();
        let _dropped_once_unlocked = {
            let mut all = lock(&self.0);
            all.push((key, made.clone()));
            (all.len() > Self::KEPT).then(|| all.remove(0))
        };
        made
    }
}

messages! {
    /// The sender has dropped an object.
    Release { id: u64 } -> ();
}

pub(crate) fn serve(request: &Request<'_>) -> bool {
    request.answer(|Release { id }| {
        let _dropped_once_unlocked = { lock(&request.link.tables.lent).1.remove(&id) };
    })
}

struct Loan {
    link: &'static Link,
    id: u64,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // The panic hook has reported a panic in the object's destructor, and nothing can act on it.
        self.link.try_ask(Release { id: self.id }).ok();
    }
}

/// An object of the other side.
#[derive(Clone)]
pub(crate) struct Remote(Arc<Loan>);

impl Remote {
    pub fn link(&self) -> &'static Link {
        self.0.link
    }

    /// The object as the subject of a message.
    pub fn this(&self) -> Owner {
        self.0.clone()
    }
}

impl Wire for Owner {
    type Form = Reference;

    fn pack(&self, link: &'static Link) -> Reference {
        if let Some(loan) = self.downcast_ref::<Loan>().filter(|l| std::ptr::eq(l.link, link)) {
            return Reference::Receiver(loan.id);
        }
        let (last, objects) = &mut *lock(&link.tables.lent);
        *last += 1;
        objects.insert(*last, self.clone());
        Reference::Sender(*last)
    }

    fn unpack(reference: Reference, link: &'static Link) -> Self {
        match reference {
            Reference::Sender(id) => Arc::new(Loan { link, id }),
            Reference::Receiver(id) => {
                let found = lock(&link.tables.lent).1.get(&id).cloned();
                found.unwrap_or_else(|| link.breach("used an object that it had released"))
            }
        }
    }
}

impl Link {
    /// Lends a value, unless it is a proxy for an object of the receiver.
    pub fn lend<T: Any + Clone + Send + Sync>(
        &'static self,
        value: &T,
        proxy_for: Option<&Remote>,
    ) -> Reference {
        match proxy_for.filter(|remote| std::ptr::eq(remote.link(), self)) {
            Some(remote) => remote.this().pack(self),
            None => (Arc::new(value.clone()) as Owner).pack(self),
        }
    }

    /// The value that was lent if it is this side's, and else a proxy for it.
    pub fn borrow<T: Any + Clone>(
        &'static self,
        reference: Reference,
        proxy: impl FnOnce(Remote) -> T,
    ) -> T {
        match reference {
            Reference::Sender(id) => proxy(Remote(Arc::new(Loan { link: self, id }))),
            Reference::Receiver(_) => self.local::<T>(&Owner::unpack(reference, self)).clone(),
        }
    }

    /// The value behind the subject of a message.
    pub fn local<'o, T: Any>(&self, this: &'o Owner) -> &'o T {
        this.downcast_ref().unwrap_or_else(|| self.breach("sent a message to the wrong object"))
    }

    /// The one local copy of the other side's object at an address, for as long as it is in use.
    pub fn copy_of(&self, address: u64, original: Remote, new_copy: Owner) -> Owner {
        let mut copies = lock(&self.tables.copies);
        let unused: Vec<_> = copies.extract_if(|_, (copy, _)| copy.strong_count() == 0).collect();
        let known = copies.get(&address).and_then(|(copy, _)| copy.upgrade());
        let entry = (Arc::downgrade(&new_copy), original.clone());
        let replaced = known.is_none().then(|| copies.insert(address, entry));
        // Dropping a remote object sends a message.
        drop(copies);
        drop((unused, replaced));
        known.unwrap_or(new_copy)
    }

    /// The object of the other side that the value at an address is a copy of.
    pub fn original_of(&self, address: *const ()) -> Option<Remote> {
        let copies = lock(&self.tables.copies);
        let found = copies.values().find(|(copy, _)| copy.as_ptr().cast() == address);
        found.map(|(_, original)| original.clone())
    }
}

/// Values that keep their numbers.
pub(crate) struct Interned<T>(Mutex<Numbers<T>>);

struct Numbers<T> {
    own: Vec<T>,
    peer: FxHashMap<u64, T>,
    references: FxHashMap<T, Reference>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        let (own, peer, references) = Default::default();
        Self(Mutex::new(Numbers { own, peer, references }))
    }
}

impl<T: Clone + Eq + Hash> Interned<T> {
    pub fn reference(&self, value: &T) -> Reference {
        let Numbers { own, references, .. } = &mut *lock(&self.0);
        references.get(value).copied().unwrap_or_else(|| {
            let reference = Reference::Sender(own.len() as u64);
            own.push(value.clone());
            references.insert(value.clone(), reference);
            reference
        })
    }

    /// The value with one of this side's numbers.
    pub fn own(&self, link: &Link, id: u64) -> T {
        let found = lock(&self.0).own.get(id as usize).cloned();
        found.unwrap_or_else(|| link.breach("used a number that stands for nothing"))
    }

    /// The value behind a reference. `fetch` asks the other side for one that is new.
    pub fn resolve(&self, link: &Link, reference: Reference, fetch: impl FnOnce(u64) -> T) -> T {
        let id = match reference {
            Reference::Receiver(id) => return self.own(link, id),
            Reference::Sender(id) => id,
        };
        if let Some(known) = lock(&self.0).peer.get(&id) {
            return known.clone();
        }
        let value = fetch(id);
        let mut numbers = lock(&self.0);
        numbers.references.entry(value.clone()).or_insert(Reference::Receiver(id));
        numbers.peer.entry(id).or_insert_with(|| value.clone()).clone()
    }
}
