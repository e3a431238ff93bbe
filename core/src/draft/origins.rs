//! The serialised form of a draft's origins, which holds each source file once.

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use treadle_ir::{Name, Position, SourceFile, Span};

use super::Origin;

#[derive(Default, Serialize, Deserialize)]
struct Table {
    /// The path and text of each file.
    files: Vec<(String, String)>,
    origins: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    file: usize,
    /// The line and column of the span's start and of its end.
    span: [(u32, u32); 2],
    extension: Option<Name>,
}

pub fn serialize<S: Serializer>(origins: &[Origin], serializer: S) -> Result<S::Ok, S::Error> {
    let (mut table, mut seen) = (Table::default(), vec![]);
    for Origin { span, extension } in origins {
        let file = seen.iter().position(|other| Arc::ptr_eq(other, &span.file));
        let file = file.unwrap_or_else(|| {
            table.files.push((span.file.path().into(), span.file.text().into()));
            seen.push(span.file.clone());
            seen.len() - 1
        });
        let span = [span.start, span.end].map(|at| (at.line, at.column));
        table.origins.push(Row { file, span, extension: extension.clone() });
    }
    table.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Origin>, D::Error> {
    let Table { files, origins } = Table::deserialize(deserializer)?;
    let files: Vec<_> = files.into_iter().map(|(path, text)| SourceFile::new(path, text)).collect();
    let origin = |row: Row| {
        let file = files.get(row.file).ok_or_else(|| D::Error::custom("an origin has no file"))?;
        let [start, end] = row.span.map(|(line, column)| Position { line, column });
        Ok(Origin { span: Span { file: file.clone(), start, end }, extension: row.extension })
    };
    origins.into_iter().map(origin).collect()
}
