//! Opens a plugin's shared library.
#![allow(unsafe_code)]

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use libloading::Library;
use treadle_core::runtime::word_of;

use crate::VERSION;
use crate::abi::{CONNECT_SYMBOL, ConnectFn, VERSION_SYMBOL, VersionFn};

/// The function that connects to the plugin at a path, or the reason that there is none.
pub(crate) fn open(path: &Path) -> Result<ConnectFn, String> {
    check_whole(&File::open(path).map_err(|error| error.to_string())?)?;
    // A path with no slash would be looked for among the system's libraries.
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    // SAFETY: Whoever loads a plugin trusts its code, as they would if they linked it.
    let library = unsafe { Library::new(&path) }
        .map_err(|error| error.source().map_or(error.to_string(), ToString::to_string))?;
    // Its code may be reached until the process ends.
    let library = Box::leak(Box::new(library));
    let lacks = |_| "it is not a plugin; its crate must call `treadle_plugin::export!`".to_owned();
    // SAFETY: The symbol has this type in every version of the boundary.
    let version = unsafe { library.get::<VersionFn>(VERSION_SYMBOL) }.map_err(lacks)?();
    if version > VERSION {
        return Err(format!(
            "it needs version {version} of the plugin boundary, and this treadle has version \
             {VERSION}; upgrade treadle, or build the plugin against this one"
        ));
    }
    // SAFETY: As above.
    Ok(*unsafe { library.get::<ConnectFn>(CONNECT_SYMBOL) }.map_err(lacks)?)
}

/// Refuses a file that ends before its ELF headers say. The dynamic loader would map the missing
/// pages, and the process would die of `SIGBUS` when it touched them.
fn check_whole(file: &File) -> Result<(), String> {
    const CUT_SHORT: &str = "the file is damaged: it is cut short";
    let mut header = [0; 64];
    if file.read_exact_at(&mut header, 0).is_err() || !header.starts_with(b"\x7fELF\x02\x01") {
        return Err("the file is damaged, or is not a 64-bit shared library".into());
    }
    let field = |bytes: &[u8], at: usize, size: usize| word_of(&bytes[at..at + size]);
    let sections = field(&header, 58, 2) * field(&header, 60, 2);
    let mut end = field(&header, 40, 8).saturating_add(sections);
    for index in 0..field(&header, 56, 2) {
        let (mut segment, offset) = ([0; 56], index * field(&header, 54, 2));
        let start = field(&header, 32, 8).saturating_add(offset);
        file.read_exact_at(&mut segment, start).map_err(|_| CUT_SHORT)?;
        end = end.max(field(&segment, 8, 8).saturating_add(field(&segment, 32, 8)));
    }
    let length = file.metadata().map_err(|error| error.to_string())?.len();
    if end <= length { Ok(()) } else { Err(CUT_SHORT.into()) }
}
