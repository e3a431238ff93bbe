//! The C interface. Nothing here may change, whatever the version of the boundary.
//!
//! ```c
//! uint32_t treadle_plugin_version(void);
//! Port treadle_plugin_connect(Port host);
//! ```
//!
//! Bytes belong to their sender, and are valid until the function that takes them returns. No panic
//! crosses.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;

pub(crate) const VERSION_SYMBOL: &str = "treadle_plugin_version";
pub(crate) const CONNECT_SYMBOL: &str = "treadle_plugin_connect";

pub(crate) type VersionFn = extern "C" fn() -> u32;
pub(crate) type ConnectFn = extern "C" fn(Port<'static>) -> Port<'static>;

#[unsafe(no_mangle)]
pub(crate) extern "C" fn treadle_plugin_version() -> u32 {
    crate::VERSION
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn treadle_plugin_connect(host: Port<'static>) -> Port<'static> {
    crate::link::Link::accept(host)
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes<'a> {
    start: *const u8,
    length: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> Bytes<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len(), lifetime: PhantomData }
    }

    fn get(self) -> &'a [u8] {
        // SAFETY: It was made from a slice with this lifetime.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

/// Takes the reply to a message: a status and a body. It is used once.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Sink<'a> {
    context: *const c_void,
    send: extern "C" fn(*const c_void, u32, Bytes<'_>),
    lifetime: PhantomData<&'a ()>,
}

impl<'a> Sink<'a> {
    pub fn new<F: Fn(u32, &[u8])>(receive: &'a F) -> Self {
        extern "C" fn send<F: Fn(u32, &[u8])>(
            context: *const c_void,
            status: u32,
            body: Bytes<'_>,
        ) {
            // SAFETY: The context is the `F` that the sink borrows.
            let receive = unsafe { &*context.cast::<F>() };
            receive(status, body.get());
        }
        let context = std::ptr::from_ref(receive).cast();
        Self { context, send: send::<F>, lifetime: PhantomData }
    }

    pub fn send(self, status: u32, body: &[u8]) {
        (self.send)(self.context, status, Bytes::new(body));
    }
}

/// Takes messages: a name, a body, perhaps a port for questions about the sender's current state,
/// and the sink for the reply.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Port<'a> {
    context: *const c_void,
    call: extern "C" fn(*const c_void, Bytes<'_>, Bytes<'_>, Option<&Port<'_>>, Sink<'_>),
    lifetime: PhantomData<&'a ()>,
}

impl<'a> Port<'a> {
    pub fn new<F: Fn(&[u8], &[u8], Option<&Port<'_>>, Sink<'_>)>(serve: &'a F) -> Self {
        extern "C" fn call<F: Fn(&[u8], &[u8], Option<&Port<'_>>, Sink<'_>)>(
            context: *const c_void,
            name: Bytes<'_>,
            body: Bytes<'_>,
            scope: Option<&Port<'_>>,
            sink: Sink<'_>,
        ) {
            // SAFETY: The context is the `F` that the port borrows.
            let serve = unsafe { &*context.cast::<F>() };
            serve(name.get(), body.get(), scope, sink);
        }
        let context = std::ptr::from_ref(serve).cast();
        Self { context, call: call::<F>, lifetime: PhantomData }
    }

    pub fn call(&self, name: &str, body: &[u8], scope: Option<&Port<'_>>, sink: Sink<'_>) {
        (self.call)(self.context, Bytes::new(name.as_bytes()), Bytes::new(body), scope, sink);
    }
}

/// The port that a side gives when it connects. It lasts for ever, and any thread may call it.
pub(crate) struct SharedPort(pub Port<'static>);

// SAFETY: Its context is a leaked closure that holds only a `&'static Link`, which is `Sync`.
unsafe impl Send for SharedPort {}
// SAFETY: As above.
unsafe impl Sync for SharedPort {}
