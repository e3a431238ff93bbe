//! Takes a launch that repeats earlier types straight to its overload, asking no extension.

use std::sync::{Arc, PoisonError, RwLock};

use treadle_core::{Compiler, Shortcut, Type};
use treadle_runtime::{Arguments, HostValue};

use crate::{Backend, Overload};

/// Where arguments of some types went before.
struct Route {
    own: Vec<Type>,
    overload: Arc<Overload>,
    shortcut: Option<Shortcut<[HostValue]>>,
}

#[derive(Default)]
pub(crate) struct Routes(RwLock<Vec<Route>>);

impl Routes {
    /// The overload of some values, which are then unboxed into `arguments`. If no route fits, that
    /// stays empty.
    #[inline]
    pub fn follow(
        &self,
        backend: &Backend,
        check: bool,
        values: &[HostValue],
        arguments: &mut Arguments,
    ) -> Option<Arc<Overload>> {
        let routes = self.0.read().unwrap_or_else(PoisonError::into_inner);
        for route in routes.iter().filter(|route| route.overload.runs_on(backend, check)) {
            let Some(unbox) = &route.shortcut else { continue };
            if unbox(values, arguments) {
                return Some(route.overload.clone());
            }
            *arguments = Arguments::default();
        }
        None
    }

    /// Notes that values of their `own` types go to an overload.
    pub fn remember(&self, compiler: &Compiler, own: &[Type], overload: &Arc<Overload>) {
        let is_same = |route: &Route| Arc::ptr_eq(&route.overload, overload) && route.own == own;
        if self.0.read().unwrap_or_else(PoisonError::into_inner).iter().any(is_same) {
            return;
        }
        let shortcut = compiler.shortcuts(own, overload.typed().arguments());
        let route = Route { own: own.to_vec(), overload: overload.clone(), shortcut };
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(route);
    }
}
