//! `treadle new`. The templates are in `jit/templates`.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Outcome, print};
use crate::standard_compiler;

/// The path of each file in the new package, and its template.
type Files = &'static [(&'static str, &'static str)];

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../templates/", $path, ".in"))
    };
}

const COMMON: Files = &[
    (".gitignore", template!("gitignore")),
    ("tests/test_{{name}}.py", template!("test.py")),
    ("tests/snapshots/add.mlir", template!("add.mlir")),
];

const RUST: Files = &[
    ("Cargo.toml", template!("rust/Cargo.toml")),
    ("pyproject.toml", template!("rust/pyproject.toml")),
    ("src/lib.rs", template!("rust/lib.rs")),
    ("python/treadle_{{name}}/__init__.py", template!("rust/__init__.py")),
];

const PYTHON: Files = &[
    ("pyproject.toml", template!("python/pyproject.toml")),
    ("src/treadle_{{name}}/__init__.py", template!("python/__init__.py")),
];

/// With these names the crate would shadow one that it uses, or its type a name that its code uses.
const RESERVED: &str = "alloc any arguments boxing builder call compiler composite core dataclass \
    debug default deserialize eq err extension false fmt hash model none ok option passing query \
    registry result self serde serialize some std string super test treadle true type typetag value";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("language").required(true))]
pub(super) struct Package {
    /// The folder to make. Its last part names the extension, as in `interval`
    name: PathBuf,
    /// Write the extension in Rust, as a plugin
    #[arg(long, group = "language")]
    rust: bool,
    /// Write the extension in Python
    #[arg(long, group = "language")]
    python: bool,
    /// Take treadle's crates from this checkout, and not from the registry
    #[arg(long, value_name = "FOLDER", conflicts_with = "python")]
    checkout: Option<PathBuf>,
}

impl Package {
    pub fn write(&self) -> Outcome {
        let (name, folder) = (self.extension_name()?, self.name.display());
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        let words = [
            ("{{name}}", name.clone()),
            ("{{Name}}", name.split('_').map(capitalised).collect()),
            ("{{dashed}}", name.replace('_', "-")),
            ("{{core}}", self.source_of("core")?),
            ("{{builtins}}", self.source_of("extensions/builtins")?),
            ("{{plugin}}", self.source_of("plugin")?),
        ];
        let fill = |text: &str| {
            words.iter().fold(text.to_owned(), |text, (mark, word)| text.replace(mark, word))
        };
        if fs::read_dir(&self.name).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(format!("{folder} exists and is not empty").into());
        }
        for (path, template) in COMMON.iter().chain(if self.rust { RUST } else { PYTHON }) {
            let path = self.name.join(fill(path));
            let made = fs::create_dir_all(path.parent().unwrap_or(&self.name));
            let written = made.and_then(|()| fs::write(&path, fill(template)));
            written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        print(format!("wrote {folder}; in that folder, run `pip install .` and then `pytest`\n"))
    }

    fn extension_name(&self) -> Result<String, String> {
        let name = self.name.file_name().unwrap_or_default().to_string_lossy().replace('-', "_");
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        if !name.split('_').all(is_word) {
            return Err(format!(
                "'{name}' cannot name an extension; use lower-case words, as in dual_number"
            ));
        }
        let standard = standard_compiler().map_err(|error| error.message.clone())?;
        let mut taken = standard.extension_names().chain(RESERVED.split(' ')).chain(["python"]);
        match taken.any(|other| other == name) {
            true => Err(format!("the name '{name}' is taken; choose another")),
            false => Ok(name),
        }
    }

    /// Where cargo finds the crate in a folder of treadle's repository.
    fn source_of(&self, folder: &str) -> Result<String, String> {
        let Some(checkout) = &self.checkout else {
            return Ok(format!("version = {:?}", env!("CARGO_PKG_VERSION")));
        };
        let path = checkout.join(folder).canonicalize().ok();
        let path = path.filter(|path| path.join("Cargo.toml").is_file());
        let path = path.as_deref().and_then(Path::to_str).map(serde_json::Value::from);
        let path =
            path.ok_or_else(|| format!("{} is not a checkout of treadle", checkout.display()))?;
        Ok(format!("path = {path}"))
    }
}
