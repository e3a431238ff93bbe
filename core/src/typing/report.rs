//! Words the error for a call that no template accepts.

use treadle_ir::{Constant, Diagnostic, ErrorKind, Name, names};

use super::{Rejection, Term};
use crate::{Compiler, Type, keys};

/// A template, and why it does not accept a call.
pub(super) struct Rejected {
    pub operation: Name,
    pub extension: Name,
    pub reason: Rejection,
}

impl Rejected {
    /// Whether the call was the template's business, and failed for some closer reason.
    fn is_specific(&self) -> bool {
        matches!(self.reason, Rejection::Reason(_) | Rejection::Error(_))
    }
}

/// Whether an attribute's templates failed on an error that a method must not hide.
pub(super) fn has_specific_reason(rejections: &[Rejected]) -> bool {
    rejections.iter().any(|rejected| matches!(rejected.reason, Rejection::Error(_)))
}

/// Whether an error ends typing at once, with no other template or type tried.
pub(super) fn is_fatal(error: &Diagnostic) -> bool {
    matches!(error.kind, ErrorKind::Extension | ErrorKind::Limit)
}

const OPERATORS: [(&str, &str); 19] = [
    ("add", "+"),
    ("sub", "-"),
    ("mul", "*"),
    ("truediv", "/"),
    ("floordiv", "//"),
    ("mod", "%"),
    ("pow", "**"),
    ("matmul", "@"),
    ("lshift", "<<"),
    ("rshift", ">>"),
    ("and_", "&"),
    ("or_", "|"),
    ("xor", "^"),
    ("eq", "=="),
    ("ne", "!="),
    ("lt", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("ge", ">="),
];

/// A call as the user would write it, with types in place of values.
pub(super) fn describe_call(function: &str, arguments: &[Term], keywords: &[Name]) -> String {
    let mut types: Vec<_> = arguments.iter().map(|term| term.ty().to_string()).collect();
    for (ty, keyword) in types.iter_mut().rev().zip(keywords.iter().rev()) {
        *ty = format!("{keyword}={ty}");
    }
    let operator =
        function.strip_prefix("operator.").and_then(|f| OPERATORS.iter().find(|o| o.0 == f));
    let attribute = arguments.get(1).and_then(|term| term.operand.as_str()).unwrap_or_default();
    match (function, types.as_slice()) {
        (_, [a, b]) if let Some((_, sign)) = operator => format!("{a} {sign} {b}"),
        (names::GETITEM, [container, index]) => format!("indexing {container} with {index}"),
        (names::SETITEM, [container, index, value]) => {
            format!("storing {value} in {container} at {index}")
        }
        (names::ITER, [iterable]) => format!("iterating over {iterable}"),
        (names::BOOL, [value]) => format!("the truth of {value}"),
        (keys::SETATTR, [object, _, value]) => {
            format!("setting '{attribute}' of {object} to {value}")
        }
        (keys::CALL, [callee, rest @ ..]) => format!("calling {callee} with ({})", rest.join(", ")),
        (_, [object, rest @ ..]) if let Some(name) = function.strip_prefix(keys::METHOD) => {
            format!("the method {name}({}) of {object}", rest.join(", "))
        }
        _ => format!("{}({})", names::without_serial(function), types.join(", ")),
    }
}

/// Refuses a symbol that is neither registered nor a namespace of any that is.
pub(super) fn check_known(compiler: &Compiler, name: &str) -> Result<(), Diagnostic> {
    let is_inside =
        |symbol: &str| symbol.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
    if compiler.has_symbol(name) || compiler.symbols().any(is_inside) {
        return Ok(());
    }
    Err(Diagnostic::new(ErrorKind::Typing, format!("{name} is not supported in kernels"))
        .note(format!("no extension of this compiler provides '{name}'")))
}

/// The error for a missing method, if it is one that `with` calls.
pub(super) fn not_a_manager(method: &str, ty: &Type) -> Option<String> {
    [names::ENTER, names::EXIT]
        .contains(&method)
        .then(|| format!("`with` is not supported on {ty}, which has no usable {method} method"))
}

pub(super) fn no_match(
    compiler: &Compiler,
    function: &str,
    arguments: &[Term],
    keywords: &[Name],
    rejections: Vec<Rejected>,
) -> Diagnostic {
    for term in arguments {
        if let Some(Constant::Symbol(name)) = term.ty().only_value()
            && let Err(unknown) = check_known(compiler, name)
        {
            return unknown;
        }
    }
    let method = function.strip_prefix(keys::METHOD).zip(arguments.first());
    let headline = method.and_then(|(name, object)| not_a_manager(name, object.ty()));
    let headline = headline.unwrap_or_else(|| {
        format!("{} is not supported in kernels", describe_call(function, arguments, keywords))
    });
    if rejections.is_empty() {
        let note = format!("no extension of this compiler provides '{function}'");
        return Diagnostic::new(ErrorKind::Typing, headline).note(note);
    }
    explain(headline, rejections)
}

/// An error that lists each candidate's reason, the closest first. If one candidate alone took the
/// call and then failed, its error is the error.
pub(super) fn explain(headline: String, mut rejections: Vec<Rejected>) -> Diagnostic {
    rejections.sort_by_key(|rejected| !rejected.is_specific());
    let specific = rejections.iter().filter(|rejected| rejected.is_specific()).count();
    if let (1, Some(Rejected { reason: Rejection::Error(error), .. })) =
        (specific, rejections.first())
    {
        return error.clone();
    }
    // Templates for other families of types are many, and share a note for each type they refuse.
    let mut notes = vec![];
    let mut mismatches: Vec<(Type, Vec<Name>)> = vec![];
    for Rejected { operation, extension, reason } in rejections {
        let Rejection::Mismatch(_, found) = reason else {
            notes.push(format!("{operation} ({extension}): {reason}"));
            continue;
        };
        match mismatches.iter_mut().find(|(ty, _)| *ty == found) {
            Some((_, all)) if all.contains(&extension) => {}
            Some((_, all)) => all.push(extension),
            None => mismatches.push((found, vec![extension])),
        }
    }
    let shared = mismatches.iter().map(|(found, all)| {
        format!("candidates from {} expect something other than {found}", all.join(", "))
    });
    notes
        .into_iter()
        .chain(shared)
        .fold(Diagnostic::new(ErrorKind::Typing, headline), Diagnostic::note)
}
