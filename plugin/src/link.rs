//! One side of a connection. The two sides are alike: each sends messages and answers them.
//!
//! Sending never returns an error. A panic on the other side goes on unwinding on this one, and a
//! breach of the protocol unwinds with a diagnostic, so the guards around a linked extension's code
//! serve a loaded one's too.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::Deserialize;
use treadle_core::prelude::{Diagnostic, ErrorKind};

use crate::abi::{ConnectFn, Port, SharedPort, Sink};
use crate::objects::Tables;
use crate::wire::Wire;

/// The body is the reply.
const ANSWERED: u32 = 0;
/// The body is a diagnostic.
const FAILED: u32 = 1;
/// The body is the text of a panic.
const PANICKED: u32 = 2;
/// The receiver has no such message.
const UNKNOWN: u32 = 3;

/// Something to send, with the name that it goes by.
pub(crate) trait Message: Wire {
    const NAME: &str;
    type Reply: Wire;
}

/// Answers a request and gives true, if it knows the message.
pub(crate) type Handler<'a> = &'a dyn Fn(&Request<'_>) -> bool;

pub(crate) struct Link {
    /// What errors call the other side.
    peer_name: String,
    peer: OnceLock<SharedPort>,
    pub tables: Tables,
}

impl Link {
    /// The host's side of a new connection to a plugin.
    pub fn connect(peer_name: String, connect: ConnectFn) -> &'static Self {
        let (link, port) = Self::new(peer_name);
        link.peer.get_or_init(|| SharedPort(connect(port)));
        link
    }

    /// Makes the plugin's side of a connection, and gives its port.
    pub fn accept(host: Port<'static>) -> Port<'static> {
        let (link, port) = Self::new("the program that loaded a plugin".into());
        link.peer.get_or_init(|| SharedPort(host));
        port
    }

    /// A library is never unloaded, so a link is never freed.
    fn new(peer_name: String) -> (&'static Self, Port<'static>) {
        let link = Self { peer_name, peer: OnceLock::new(), tables: Tables::default() };
        let link: &'static Self = Box::leak(Box::new(link));
        (link, Port::new(Box::leak(Box::new(link.server(&crate::proxies::serve)))))
    }

    fn server(
        &'static self,
        handler: Handler<'_>,
    ) -> impl Fn(&[u8], &[u8], Option<&Port<'_>>, Sink<'_>) {
        move |name, body, scope, sink| {
            let request = Request { link: self, name, body, scope, sink };
            let Err(panic) = catch_unwind(AssertUnwindSafe(|| {
                if !handler(&request) {
                    sink.send(UNKNOWN, &[]);
                }
            })) else {
                return;
            };
            match panic.downcast_ref::<Diagnostic>() {
                Some(error) => sink.send(FAILED, &self.encode(error)),
                None => sink.send(PANICKED, text_of(&*panic).as_bytes()),
            }
        }
    }

    /// Sends a message and gives the reply.
    pub fn ask<M: Message>(&'static self, message: M) -> M::Reply {
        self.send(self.peer(), &message, None)
    }

    /// Like [`ask`](Self::ask), while `scope` answers the receiver's [questions](Request::ask_sender).
    pub fn ask_within<M: Message>(&'static self, message: M, scope: Handler<'_>) -> M::Reply {
        self.send(self.peer(), &message, Some(&Port::new(&self.server(scope))))
    }

    /// Like [`ask`](Self::ask), where no guard would catch a failure.
    pub fn try_ask<M: Message>(&'static self, message: M) -> Result<M::Reply, String> {
        catch_unwind(AssertUnwindSafe(|| self.ask(message))).map_err(|panic| {
            match panic.downcast_ref::<Diagnostic>() {
                Some(error) => error.message.clone(),
                None => format!("{} panicked: {}", self.peer_name, text_of(&*panic)),
            }
        })
    }

    fn peer(&self) -> &Port<'static> {
        &self.peer.get().unwrap_or_else(|| self.breach("sent a message before it connected")).0
    }

    fn send<M: Message>(
        &'static self,
        to: &Port<'_>,
        message: &M,
        scope: Option<&Port<'_>>,
    ) -> M::Reply {
        // The reply is decoded in the sink, while its sender still holds the objects that it names.
        let outcome = Cell::new(None);
        let receive = |status, body: &[u8]| {
            outcome.set(Some(catch_unwind(AssertUnwindSafe(|| match status {
                ANSWERED => self.decode(M::NAME, body),
                FAILED => resume_unwind(Box::new(self.decode::<Diagnostic>(M::NAME, body))),
                PANICKED => resume_unwind(Box::new(String::from_utf8_lossy(body).into_owned())),
                _ => self.breach(format_args!("does not know the message {}", M::NAME)),
            }))));
        };
        to.call(M::NAME, &self.encode(message), scope, Sink::new(&receive));
        let outcome = outcome.take();
        let outcome = outcome.unwrap_or_else(|| self.breach(format_args!("ignored {}", M::NAME)));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn encode(&'static self, value: &impl Wire) -> Vec<u8> {
        serde_json::to_vec(&value.pack(self)).expect("wire forms are plain data")
    }

    fn decode<T: Wire>(&'static self, message: &str, body: &[u8]) -> T {
        // Values may nest deeper than the parser's own limit, and the sender has bounded them.
        let mut parser = serde_json::Deserializer::from_slice(body);
        parser.disable_recursion_limit();
        match T::Form::deserialize(&mut parser) {
            Ok(form) => T::unpack(form, self),
            Err(error) => self.breach(format_args!("sent bad data for {message}: {error}")),
        }
    }

    /// Unwinds with an error that blames the other side.
    pub fn breach(&self, problem: impl Display) -> ! {
        let problem = format!("{} {problem}", self.peer_name);
        resume_unwind(Box::new(Diagnostic::new(ErrorKind::Extension, problem)))
    }
}

fn text_of(panic: &(dyn std::any::Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// No lock is held across a message or across an extension's code, so none is left inconsistent.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A message that has arrived.
pub(crate) struct Request<'a> {
    pub link: &'static Link,
    name: &'a [u8],
    body: &'a [u8],
    scope: Option<&'a Port<'a>>,
    sink: Sink<'a>,
}

impl Request<'_> {
    /// Replies and gives true, if the message is an `M`.
    pub fn answer<M: Message>(&self, reply: impl FnOnce(M) -> M::Reply) -> bool {
        let matches = self.name == M::NAME.as_bytes();
        if matches {
            let reply = reply(self.link.decode(M::NAME, self.body));
            self.sink.send(ANSWERED, &self.link.encode(&reply));
        }
        matches
    }

    /// Sends a message to the scope that came with this one.
    pub fn ask_sender<M: Message>(&self, message: M) -> M::Reply {
        let scope = self.scope.unwrap_or_else(|| self.link.breach("sent a message with no scope"));
        self.link.send(scope, &message, None)
    }
}

/// Declares messages. The names of each and of its fields are part of the boundary.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $ty:ty),* $(,)? } -> $reply:ty;)*) => {$(
        $(#[$doc])*
        pub(crate) struct $name { $(pub $field: $ty),* }

        $crate::wire::wire_struct!($name { $($field: $ty),* });

        impl $crate::link::Message for $name {
            const NAME: &str = stringify!($name);
            type Reply = $reply;
        }
    )*};
}
pub(crate) use messages;
