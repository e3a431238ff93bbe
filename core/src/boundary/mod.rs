//! What the crate `treadle-plugin` needs of core to run an extension in another library. It is not
//! part of the public API, and changes with that crate.
//!
//! The *host* is the program with the real [`Compiler`](crate::Compiler). A *plugin* has its own copy
//! of core, in which a [`Typing`] and a [`Builder`] forward to the host whatever needs the registries.

mod forwarding;
mod types;

pub(crate) use forwarding::LentHost;
pub use forwarding::{Host, Question, Step};
pub(crate) use types::is_same_family;
pub use types::{Description, ForeignType};

pub use crate::draft::fragment::{Cursor, Fragment};
pub use crate::model::{Member, ModelParts};
pub use crate::registry::items::*;
pub use crate::typing::{Action, SignatureParts};
#[cfg(doc)]
use crate::{Builder, Typing};
