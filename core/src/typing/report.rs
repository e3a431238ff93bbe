//! Words the error for a call that no template accepts.

use treadle_ir::{Constant, Diagnostic, ErrorKind, Name, names};

use super::{Rejection, Term};
use crate::{Compiler, Type, keys};

/// How the rejection of a keyword starts.
pub(super) const NO_KEYWORD: &str = "takes no keyword argument";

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

/// The functions that stand for syntax, whose names would mean nothing to the user.
const SYNTAX: [&str; 9] = [
    names::GETITEM,
    names::SETITEM,
    names::DELITEM,
    names::SLICE,
    names::ITER,
    names::BOOL,
    names::UNPACK,
    keys::SETATTR,
    keys::CALL,
];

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
        (names::UNPACK, [value, _]) => format!("unpacking {value}"),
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
    rejections: &[Rejected],
) -> Diagnostic {
    for term in arguments {
        if let Some(Constant::Symbol(name)) = term.ty().only_value()
            && let Err(unknown) = check_known(compiler, name)
        {
            return unknown;
        }
    }
    let method = function.strip_prefix(keys::METHOD).zip(arguments.first());
    if let Some(headline) = method.and_then(|(name, object)| not_a_manager(name, object.ty())) {
        return no_attribute(compiler, headline, rejections);
    }
    let call = describe_call(function, arguments, keywords);
    let refusal = format!("{call} is not supported in kernels");
    if rejections.is_empty() {
        return no_provider(compiler, function, refusal);
    }
    let is_syntax = SYNTAX.contains(&function);
    let is_operator = function.starts_with("operator.");
    let mut reasons = distinct(rejections.iter().filter(|rejected| rejected.is_specific()));
    if reasons.is_empty() && !is_syntax && !is_operator {
        // What all the templates of a function say is worth repeating. Those of syntax are many,
        // and belong to unrelated types.
        let agreed = distinct(rejections.iter());
        let is_telling = agreed.len() == 1 && !matches!(rejections[0].reason, Rejection::Declined);
        let counts = rejections.iter().filter(|r| matches!(r.reason, Rejection::Arity(..)));
        reasons = if is_telling { agreed } else { distinct(counts) };
    }
    let headline = match &reasons[..] {
        [reason] if is_syntax => reason.clone(),
        [reason] if is_operator => format!("{call}: {reason}"),
        [reason] => {
            let name = function.strip_prefix(keys::METHOD).unwrap_or(function);
            format!("{}(): {reason}", names::without_serial(name))
        }
        _ => return explain(compiler, refusal, reasons, rejections),
    };
    explain(compiler, headline, vec![refusal], rejections)
}

/// The error for an attribute or a method that a type lacks.
pub(super) fn no_attribute(
    compiler: &Compiler,
    headline: String,
    rejections: &[Rejected],
) -> Diagnostic {
    match distinct(rejections.iter().filter(|rejected| rejected.is_specific())) {
        one if one.len() == 1 => {
            explain(compiler, format!("{headline}: {}", one[0]), vec![], rejections)
        }
        reasons => explain(compiler, headline, reasons, rejections),
    }
}

/// The error for a call of a name that has no templates.
fn no_provider(compiler: &Compiler, function: &str, refusal: String) -> Diagnostic {
    let inside = |symbol: &&str| symbol.strip_prefix(function).is_some_and(|s| s.starts_with('.'));
    let (headline, note) = match compiler.symbols().filter(inside).min() {
        Some(member) => {
            (format!("{function} is a namespace; call a member, such as {member}"), refusal)
        }
        None => (refusal, format!("no extension of this compiler provides '{function}'")),
    };
    Diagnostic::new(ErrorKind::Typing, headline).note(note)
}

/// The reasons of some rejections, each once.
fn distinct<'a>(rejections: impl Iterator<Item = &'a Rejected>) -> Vec<String> {
    let mut reasons = vec![];
    for reason in rejections.map(|rejected| rejected.reason.to_string()) {
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons
}

/// The error of the one candidate that got furthest, if it took the call and then failed. Failing in
/// the user's own code, such as a key function, counts as further than any built-in refusal.
fn furthest<'r>(compiler: &Compiler, rejections: &'r [Rejected]) -> Option<&'r Diagnostic> {
    let progress = |rejected: &Rejected| match &rejected.reason {
        _ if !compiler.linked.contains(&rejected.extension) => 2,
        Rejection::Error(error) if error.span.is_some() => 2,
        Rejection::Reason(reason) if reason.starts_with(NO_KEYWORD) => 0,
        _ => 1,
    };
    let specific = || rejections.iter().filter(|rejected| rejected.is_specific());
    let most = specific().map(progress).max()?;
    match specific().filter(|rejected| progress(rejected) == most).collect::<Vec<_>>()[..] {
        [Rejected { reason: Rejection::Error(error), .. }] => Some(error),
        _ => None,
    }
}

/// An error with its notes, unless one candidate's own error says more.
fn explain(
    compiler: &Compiler,
    headline: String,
    notes: Vec<String>,
    rejections: &[Rejected],
) -> Diagnostic {
    if let Some(error) = furthest(compiler, rejections) {
        return error.clone();
    }
    // The user may not know that a plugin or a Python extension is involved.
    let is_added = |rejected: &Rejected| !compiler.linked.contains(&rejected.extension);
    let is_listed = |r: &&Rejected| compiler.lists_candidates || r.is_specific() && is_added(r);
    let candidates = rejections.iter().filter(is_listed);
    let candidates = candidates.map(|Rejected { operation, extension, reason }| {
        format!("candidate {operation} ({extension}): {reason}")
    });
    let error = Diagnostic::new(ErrorKind::Typing, headline);
    notes.into_iter().chain(candidates).fold(error, Diagnostic::note)
}
