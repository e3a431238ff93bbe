//! How the environment asks for the checker, and how `treadle check` hears of what it finds.

use std::fs::File;
use std::io::Write;

use treadle_runtime::{Error, Exception};

use crate::environment;

/// A file that gets a line for each report, so that one counts even if the program catches it.
pub(crate) const LOG_VARIABLE: &str = "TREADLE_CHECK_LOG";

/// How the checks of an array's and a tuple's index word their `IndexError`.
const BOUNDS_MESSAGES: [&str; 2] = [" is out of bounds for axis ", "tuple index out of range"];

/// A bad value counts as asking: the checked kernel is then compiled, and that reports it.
pub(crate) fn is_asked_for() -> bool {
    environment::CHECK.read().map_or(true, |value| value == Some(true))
}

/// Whether an index check raised it, and not the kernel's own `raise`.
fn is_bounds_error(exception: &Exception) -> bool {
    exception.class == "IndexError"
        && BOUNDS_MESSAGES.iter().any(|words| exception.message.contains(words))
}

/// Notes an error in the log, if it is a report of the checker and there is a log.
pub(crate) fn log(error: &Error) {
    let summary = match error {
        Error::Check(report) => report.lines().next().unwrap_or_default().to_owned(),
        Error::Raised(exception) if is_bounds_error(exception) => {
            let place: Vec<_> = exception.context.lines().take(2).map(str::trim).collect();
            format!("{} {}", exception.message, place.join(" "))
        }
        _ => return,
    };
    if let Some(path) = std::env::var_os(LOG_VARIABLE) {
        // The launch fails with the report in any case.
        let _ = File::options()
            .append(true)
            .open(path)
            .and_then(|mut log| log.write_all(format!("{summary}\n").as_bytes()));
    }
}
