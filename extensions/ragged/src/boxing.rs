//! Columns on the host, and how they become a kernel's arguments.

use std::sync::Arc;

use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

use crate::{Coverage, Form, ListType, Node, RowType};

/// A form with its buffers, which may be in any memory that a kernel's array can be.
///
/// The values in the buffers are trusted, as an array's indices are.
#[derive(Clone, Debug)]
pub struct Column {
    form: Arc<Form>,
    buffers: Vec<HostArray>,
}

impl Column {
    /// A node with its own buffers, in the order that [`Node`] gives, and its contents.
    pub fn new(
        node: Node,
        mut buffers: Vec<HostArray>,
        contents: Vec<Self>,
    ) -> Result<Self, String> {
        let (buffer_count, content_count) = match &node {
            Node::Numbers => (1, 0),
            Node::Ranges => (2, 1),
            Node::Regular(_) | Node::Text { .. } => (0, 1),
            Node::Record(record) => (0, record.fields.as_ref().map_or(contents.len(), Vec::len)),
            Node::Union => (2, contents.len().max(1)),
            _ => (1, 1),
        };
        if (buffers.len(), contents.len()) != (buffer_count, content_count) {
            return Err(format!(
                "{node:?} takes {buffer_count} buffers and {content_count} contents"
            ));
        }
        buffers.iter().try_for_each(|buffer| check_buffer(&node, buffer))?;
        if matches!(node, Node::Text { .. }) && !is_list_of_bytes(&contents[0].form) {
            return Err(format!("text is made of lists of uint8, not of {}", contents[0].form));
        }
        let dtypes = buffers.iter().map(|buffer| buffer.dtype.clone()).collect();
        let forms = contents.iter().map(|content| content.form.clone()).collect();
        buffers.extend(contents.into_iter().flat_map(|content| content.buffers));
        Ok(Self { form: Form { node, buffers: dtypes, contents: forms }.into(), buffers })
    }

    /// The argument that is its first `length` items.
    pub fn array(self, length: u64) -> HostValue {
        HostValue::object(Ragged::Array(self, length))
    }

    /// The argument that is its record at a position.
    pub fn record(self, position: u64) -> HostValue {
        HostValue::object(Ragged::Record(self, position))
    }
}

fn check_buffer(node: &Node, buffer: &HostArray) -> Result<(), String> {
    let (fits, align) = match (node, &buffer.dtype) {
        (Node::Numbers, DType::Complex(size)) => (true, usize::from(size / 2)),
        (Node::Numbers, dtype) => (true, dtype.size()),
        (Node::BitMasked { .. }, dtype) => (*dtype == DType::UInt(1), 1),
        (_, dtype) => (matches!(dtype, DType::Int(_) | DType::UInt(_) | DType::Bool), dtype.size()),
    };
    if !fits {
        return Err(format!("{node:?} cannot take a buffer of {}", buffer.dtype));
    }
    let is_aligned = buffer.is_empty() || buffer.address.is_multiple_of(align as u64);
    if !buffer.is_c_contiguous() || !is_aligned {
        return Err(format!("the buffers of {node:?} must be contiguous and aligned"));
    }
    Ok(())
}

fn is_list_of_bytes(form: &Form) -> bool {
    matches!(form.node, Node::Offsets | Node::Ranges | Node::Regular(_))
        && (&form.contents[0].node, &form.contents[0].buffers[..])
            == (&Node::Numbers, &[DType::UInt(1)])
}

/// Ragged data as a host value.
#[derive(Clone, Debug)]
pub enum Ragged {
    /// This many items from the start of a column.
    Array(Column, u64),
    /// The record at this position of a column.
    Record(Column, u64),
}

impl Ragged {
    fn ty(&self) -> Result<Type, String> {
        match self {
            Self::Array(Column { form, .. }, _) => {
                Ok(ListType { form: form.clone(), coverage: Coverage::Prefix }.into())
            }
            Self::Record(Column { form, .. }, _) => match form.node {
                Node::Record(_) => Ok(RowType(form.clone()).into()),
                _ => Err(format!("a column of {form} has no records")),
            },
        }
    }
}

impl HostObject for Ragged {
    fn describe(&self) -> String {
        self.ty().map_or_else(|reason| reason, |ty| ty.to_string())
    }

    fn members(&self, _: &mut Arguments) -> Option<Result<HostRecord, String>> {
        let (Self::Array(column, size) | Self::Record(column, size)) = self;
        let buffers = column.buffers.iter().cloned().map(HostValue::Array);
        let form = HostValue::Str(form_text(&column.form).into());
        let fields = named_fields(form, buffers, (*size).into()).map(|(name, v)| (name.into(), v));
        let (class, fields) = (self.describe().into(), fields.collect());
        Some(Ok(HostRecord { class, details: None, fields }))
    }
}

/// What ragged data is passed as: its form, its buffers in pre-order, and its length or position.
fn named_fields<T>(
    form: T,
    buffers: impl Iterator<Item = T>,
    size: T,
) -> impl Iterator<Item = (String, T)> {
    let buffers = buffers.enumerate().map(|(index, buffer)| (format!("buffer{index}"), buffer));
    [("form".into(), form)].into_iter().chain(buffers).chain([("size".into(), size)])
}

/// Columns whose types are written alike can be laid out differently, so the form is compared too.
fn form_text(form: &Form) -> String {
    serde_json::to_string(form).expect("a form is plain data")
}

/// How each buffer of a form is passed, in pre-order. A [`Column`] has checked their alignment.
fn buffer_passings(form: &Form) -> Vec<Passing> {
    let own = form.buffers.iter().map(|dtype| Passing::Record { dtype: dtype.clone(), align: 1 });
    own.chain(form.contents.iter().flat_map(|content| buffer_passings(content))).collect()
}

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<ListType>(RaggedBoxing);
    registry.boxing::<RowType>(RaggedBoxing);
}

struct RaggedBoxing;

impl Boxing for RaggedBoxing {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        value.downcast().map(Ragged::ty)
    }

    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        let form = match (ty.get(), ty.get()) {
            (Some(ListType { form, coverage: Coverage::Prefix }), _) | (_, Some(RowType(form))) => {
                form
            }
            _ => return Err(format!("no host value has the type {ty}")),
        };
        let (buffers, size) = (buffer_passings(form).into_iter(), Passing::Scalar(DType::UInt(8)));
        let fields = named_fields(Passing::Text(form_text(form)), buffers, size).collect();
        Ok(Passing::Struct { class: ty.to_string(), fields })
    }

    /// Comparing types is quicker than writing the form as text at each launch.
    fn unbox(
        &self,
        _: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let unfit = || value.unfit_for(ty);
        let ragged = value.downcast::<Ragged>().filter(|ragged| ragged.ty().as_ref() == Ok(ty));
        let (Ragged::Array(column, size) | Ragged::Record(column, size)) =
            ragged.ok_or_else(unfit)?;
        column.buffers.iter().for_each(|buffer| out.push_buffer(buffer.clone()));
        out.push(*size);
        Ok(())
    }
}
