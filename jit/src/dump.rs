//! Writes every stage of a kernel to the folder that `TREADLE_DUMP` names.
//!
//! A variant's files share a stem, `KERNEL-HASH`. They end in the name of a [`Form`], or for the draft
//! after each pass in `draft.NN-PASS.ir`.

use std::path::Path;

use treadle_core::{Specialization, Target, TypedKernel};

use crate::render::drafts;
use crate::{Form, cache};

const DUMP_VARIABLE: &str = "TREADLE_DUMP";

/// Lowers the kernel again for the dump, if there is a folder. A stage that fails leaves its error,
/// and a pass that fails leaves the drafts before it.
pub(crate) fn dump(typed: &TypedKernel, assumed: Specialization, target: &dyn Target) {
    let Some(folder) = std::env::var_os(DUMP_VARIABLE).filter(|folder| !folder.is_empty()) else {
        return;
    };
    let (folder, (steps, finished)) = (Path::new(&folder), drafts(typed, assumed));
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "_");
    let hash =
        cache::digest(&(target.info(), typed.options(), &steps, finished.as_ref().ok())).to_hex();
    let stem = format!("{}-{}", plain(&typed.ir().name), &hash[..8]);
    let forms = Form::ALL.map(|form| {
        let text = match (form, &finished) {
            (Form::Ir | Form::Typed, _) => form.of(typed, &Default::default(), target),
            (_, Ok(draft)) => form.of(typed, draft, target),
            (_, Err(error)) => Err(error.clone()),
        };
        (form.name().to_owned(), text.unwrap_or_else(|error| error.to_string()))
    });
    let steps = steps.into_iter().enumerate();
    let steps =
        steps.map(|(index, (pass, text))| (format!("draft.{index:02}-{}.ir", plain(&pass)), text));
    let written = std::fs::create_dir_all(folder).and_then(|()| {
        let mut files = steps.chain(forms);
        files.try_for_each(|(ending, text)| {
            std::fs::write(folder.join(format!("{stem}.{ending}")), text)
        })
    });
    if let Err(error) = written {
        eprintln!("treadle: cannot write to {DUMP_VARIABLE} ({}): {error}", folder.display());
    }
}
