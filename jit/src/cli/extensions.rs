//! `treadle extensions`.

use treadle_core::ir::Name;
use treadle_core::{Compiler, Registration};

use super::{Host, Outcome, print};

const WIDTH: usize = 100;

/// Prints what the extensions with these names have registered; with no names, what all have.
pub(super) fn list(host: &dyn Host, names: &[String]) -> Outcome {
    let compiler = host.compiler()?;
    let mut all = compiler.registrations();
    if let Some(unknown) = names.iter().find(|name| all.iter().all(|own| *own.name != ***name)) {
        let known: Vec<_> = all.iter().map(|own| &*own.name).collect();
        return Err(
            format!("there is no extension '{unknown}'; there are {}", known.join(", ")).into()
        );
    }
    all.retain(|own| names.is_empty() || names.iter().any(|name| **name == *own.name));
    print(all.iter().map(|own| describe(&compiler, own)).collect::<Vec<_>>().join("\n"))
}

fn describe(compiler: &Compiler, extension: &Registration) -> String {
    let Registration { name, version, templates, lowerings, models, boxings, .. } = extension;
    let (templates, lowerings) = (wrapped("typing", templates), wrapped("lowering", lowerings));
    let named = compiler.registered_names(name);
    let lists = [
        ("ops", named.ops),
        ("passes", named.passes),
        ("options", named.options),
        ("hidden parameters", named.hidden_parameters),
        ("targets", named.targets),
    ];
    let filled = lists.iter().filter(|(_, names)| !names.is_empty());
    let others: String = filled.map(|(title, names)| wrapped(title, names)).collect();
    format!(
        "{name} {version}\n{templates}{lowerings}  models: {models}\n  boxings: {boxings}\n{others}"
    )
}

/// A titled list, folded into lines.
fn wrapped<'a>(title: &str, names: impl IntoIterator<Item = &'a Name>) -> String {
    let (mut text, mut line) = (String::new(), format!("  {title}:"));
    for name in names {
        if line.len() + name.len() >= WIDTH {
            text += &std::mem::replace(&mut line, "\n   ".into());
        }
        line.extend([" ", &**name]);
    }
    text + &line + "\n"
}
