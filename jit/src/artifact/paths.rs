//! Keeps the folders of the machine that compiled an artifact out of it.

use std::collections::HashMap;
use std::path::{self, Path};

use treadle_core::draft::Draft;
use treadle_core::ir::SourceFile;
use treadle_runtime::Access;

/// Rewrites every absolute path in a draft: in its plan, and in the origins from which a target
/// takes line information. A file under the kernel's folder is named relative to that folder, and
/// any other by its last component.
pub(super) fn make_relative(draft: &mut Draft, kernel_file: &str) {
    let kernel_file = path::absolute(kernel_file).unwrap_or_default();
    let relative = |file: &str| {
        let path = Path::new(file);
        let inside = kernel_file.parent().and_then(|folder| path.strip_prefix(folder).ok());
        let name = || path.file_name().map(Path::new).filter(|_| path.is_absolute());
        inside.or_else(name).unwrap_or(path).to_string_lossy().into_owned()
    };

    let mut renamed = HashMap::new();
    for file in draft.origins.iter_mut().map(|origin| &mut origin.span.file) {
        let rename = || SourceFile::new(relative(file.path()), file.text());
        *file = renamed.entry(file.path().to_owned()).or_insert_with(rename).clone();
    }

    let plan = &mut draft.plan;
    let writes = plan.parameters.iter_mut().filter_map(|parameter| match &mut parameter.access {
        Access::Write(location) => Some(location),
        Access::Read | Access::Unknown => None,
    });
    let locations = writes
        .chain(plan.reservations.iter_mut().map(|array| &mut array.location))
        .chain(plan.statics.iter_mut().map(|array| &mut array.location))
        .chain(plan.errors.iter_mut().map(|site| &mut site.location));
    locations.for_each(|location| location.file = relative(&location.file));
}
