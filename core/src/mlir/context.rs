//! The thread's MLIR context, and the errors that MLIR reports to it.

use std::cell::RefCell;
use std::rc::Rc;

use melior::Context;
use melior::diagnostic::DiagnosticSeverity;
use melior::dialect::DialectRegistry;
use melior::ir::Location;

use crate::draft::OriginId;

/// A context keeps every attribute it has seen, so it is replaced after this many modules.
const USES_OF_A_CONTEXT: usize = 64;

/// LLVM recurses over chains of blocks and of values, so it gets a stack of its own, whatever the
/// thread's. Only the pages that it touches cost anything.
const LLVM_STACK_BYTES: usize = 256 << 20;

thread_local! {
    static CONTEXT: RefCell<Option<(Rc<Context>, usize)>> = const { RefCell::new(None) };
}

/// An error of MLIR's.
#[derive(Clone)]
pub(super) struct Report {
    pub text: String,
    /// The origin of the op that it is about, if that op came from a draft.
    pub origin: Option<OriginId>,
    location: String,
}

impl Report {
    /// The text, with its line and column in parsed MLIR.
    pub fn located(&self) -> String {
        let place = self.location.trim_end_matches(')').split_once("\":").map(|(_, place)| place);
        place.map_or_else(
            || self.text.clone(),
            |place| format!("at {place} of its text: {}", self.text),
        )
    }
}

/// The errors reported so far.
#[derive(Clone, Default)]
pub(super) struct Reports(Rc<RefCell<Vec<Report>>>);

impl Reports {
    pub fn first(&self) -> Option<Report> {
        self.0.borrow().first().cloned()
    }
}

/// Runs some work with the thread's context, on a large stack, and collects the errors reported.
pub(super) fn with_context<T>(work: impl FnOnce(&Context, Reports) -> T) -> T {
    let (context, reports) = (context(), Reports::default());
    let sink = reports.clone();
    let handler = context.attach_diagnostic_handler(move |report| {
        if matches!(report.severity(), DiagnosticSeverity::Error) {
            let (origin, location) = (origin_of(report.location()), report.location().to_string());
            sink.0.borrow_mut().push(Report { text: report.to_string(), origin, location });
        }
        true
    });
    let result =
        stacker::maybe_grow(LLVM_STACK_BYTES, LLVM_STACK_BYTES, || work(&context, reports));
    context.detach_diagnostic_handler(handler);
    result
}

fn context() -> Rc<Context> {
    CONTEXT.with_borrow_mut(|slot| {
        let (context, uses) = match slot.take() {
            Some((context, uses)) if uses < USES_OF_A_CONTEXT => (context, uses),
            _ => (Rc::new(new_context()), 0),
        };
        *slot = Some((context.clone(), uses + 1));
        context
    })
}

fn new_context() -> Context {
    let registry = DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    melior::utility::register_all_llvm_translations(&context);
    for dialect in ["arith", "cf", "llvm"] {
        context.get_or_load_dialect(dialect);
    }
    context
}

/// Each op's location is named after its origin's index.
fn origin_of(location: Location<'_>) -> Option<OriginId> {
    let name = location.is_name().then(|| location.name_value())?;
    name.as_string_ref().as_str().ok()?.parse().ok().map(OriginId)
}
