//! `treadle run` and `treadle check`.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;

use super::{Failure, Host, Outcome};
use crate::checking::LOG_VARIABLE;
use crate::environment::{CHECK, PLUGINS, TARGET};

/// What a shell adds to a signal's number to make an exit status.
const SIGNAL_STATUS: i32 = 128;

#[derive(clap::Args)]
pub(super) struct Program {
    /// What `python` would be given: SCRIPT or -m MODULE, then the program's own arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "SCRIPT | -m MODULE"
    )]
    arguments: Vec<OsString>,
}

impl Program {
    fn command(&self, host: &dyn Host, plugins: &[PathBuf]) -> Result<Command, Failure> {
        let mut command = host.python()?;
        command.args(&self.arguments);
        if !plugins.is_empty() {
            // The program may change its working directory before it compiles a kernel.
            let paths =
                plugins.iter().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
            let paths = std::env::join_paths(paths);
            command.env(PLUGINS, paths.map_err(|error| format!("bad path of a plugin: {error}"))?);
        }
        Ok(command)
    }

    /// Becomes the program, so that its signals and its exit status are its own.
    pub fn run(&self, host: &dyn Host, plugins: &[PathBuf]) -> Outcome {
        Err(cannot_start(self.command(host, plugins)?.exec()))
    }

    /// Fails if the program does, or if the checker reported anything in any of its processes.
    pub fn check(&self, host: &dyn Host, plugins: &[PathBuf]) -> Outcome {
        let no_log = |error| format!("cannot keep a log of the checker's reports: {error}");
        let log = tempfile::NamedTempFile::new().map_err(no_log)?;
        let mut command = self.command(host, plugins)?;
        command.env(CHECK.name, "1").env(TARGET.name, "cpu").env(LOG_VARIABLE, log.path());
        let status = command.status().map_err(cannot_start)?;
        let reports = std::fs::read_to_string(&log).map_err(no_log)?;
        if !reports.is_empty() {
            let listed: Vec<_> = reports.lines().collect();
            return Err(format!("the checker reported:\n  {}", listed.join("\n  ")).into());
        }
        Ok(status.code().or(status.signal().map(|signal| SIGNAL_STATUS + signal)).unwrap_or(1)
            as u8)
    }
}

fn cannot_start(error: std::io::Error) -> Failure {
    format!("cannot start Python: {error}").into()
}
