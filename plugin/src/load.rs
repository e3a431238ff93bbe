//! The host's side: loading plugins and installing their extensions.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use treadle_core::prelude::{Compiler, Diagnostic, ErrorKind, Result};

use crate::abi::{ConnectFn, treadle_plugin_connect};
use crate::export::{Exported, Install, ListExtensions, Offer};
use crate::link::{Link, lock};
use crate::{VERSION, library};

/// The exported extensions that are linked or have been installed. A library offers those of the
/// crates that it depends on too, so the same one may come again, and that is no clash.
static SEEN: LazyLock<Mutex<Vec<Offer>>> =
    LazyLock::new(|| Mutex::new(Exported::offers().collect()));

/// A library of extensions that has been loaded. It stays loaded until the process ends.
#[derive(Clone)]
pub struct Plugin {
    path: PathBuf,
    link: &'static Link,
    offers: Vec<Offer>,
}

impl Plugin {
    /// Loads the shared library at a path. That runs its code, which is trusted as linked code is.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::connect(path, library::open(path).map_err(|why| refusal(path, why))?)
    }

    /// The extensions that this program [exports](crate::export), behind the boundary as if they had
    /// been loaded. It lets a crate's tests cover that way with no library to build.
    pub fn of_this_program() -> Result<Self> {
        Self::connect(Path::new("<this program>"), treadle_plugin_connect)
    }

    fn connect(path: &Path, connect: ConnectFn) -> Result<Self> {
        let link = Link::connect(format!("the plugin {}", path.display()), connect);
        let offers = link.try_ask(ListExtensions { version: VERSION });
        let offers = offers.map_err(|why| refusal(path, why))?;
        if offers.is_empty() {
            let why = "it has no extension; its crate must call `treadle_plugin::export!`";
            return Err(refusal(path, why));
        }
        Ok(Self { path: path.into(), link, offers })
    }

    /// Where it was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of its extensions.
    pub fn extension_names(&self) -> impl Iterator<Item = &str> {
        self.offers.iter().map(|offer| &*offer.name)
    }

    /// The names of the extensions that its own require.
    pub fn requirements(&self) -> impl Iterator<Item = &str> {
        self.offers.iter().flat_map(|offer| &offer.requires).map(|name| &**name)
    }

    /// A compiler like another, with the extensions of some plugins too. They may require each other,
    /// and their order does not matter.
    pub fn install_all(plugins: &[Self], compiler: &Compiler) -> Result<Compiler> {
        let mut waiting = BTreeMap::new();
        for plugin in plugins {
            for offer in &plugin.offers {
                let (earlier, other) = *waiting.entry(&*offer.name).or_insert((offer, plugin));
                if earlier != offer {
                    let (name, other) = (&offer.name, other.path.display());
                    let why = format!("{other} has another extension, or version, named '{name}'");
                    return Err(refusal(&plugin.path, why));
                }
            }
        }
        let mut compiler = compiler.clone();
        while let Some(&first) = waiting.values().next() {
            // In a cycle none is ready, and the first reports what it lacks.
            let is_ready =
                |offer: &Offer| !offer.requires.iter().any(|r| waiting.contains_key(&**r));
            let (offer, plugin) =
                waiting.values().copied().find(|w| is_ready(w.0)).unwrap_or(first);
            waiting.remove(&*offer.name);
            plugin.install(offer, &mut compiler).map_err(|why| refusal(&plugin.path, why))?;
        }
        Ok(compiler)
    }

    fn install(&self, offer: &Offer, compiler: &mut Compiler) -> Result<(), String> {
        let (name, is_seen) = (&offer.name, lock(&SEEN).contains(offer));
        match compiler.extension_version(name) {
            Some(version) if is_seen && *version == *offer.version => return Ok(()),
            Some(version) => {
                return Err(format!("there already is an extension '{name}' {version}"));
            }
            None => {}
        }
        if let Some(missing) =
            offer.requires.iter().find(|r| compiler.extension_version(r).is_none())
        {
            return Err(format!("its extension '{name}' requires '{missing}', which is missing"));
        }
        let installed = compiler.install(name, &offer.version, |registry| {
            let items = self.link.ask(Install { name: name.clone() });
            items.into_iter().for_each(|item| registry.add(item));
        });
        installed.map_err(|error| error.message.clone())?;
        lock(&SEEN).extend((!is_seen).then(|| offer.clone()));
        Ok(())
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plugin").field(&self.path).field(&self.offers).finish()
    }
}

fn refusal(path: &Path, why: impl fmt::Display) -> Diagnostic {
    let problem = format!("cannot load the plugin {}: {why}", path.display());
    Diagnostic::new(ErrorKind::Extension, problem)
}
