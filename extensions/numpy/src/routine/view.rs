//! The arrays of a routine: making them, reading and writing elements, and broadcasting.

use treadle_array::arguments::NewArray;
use treadle_array::{Array, ArrayType, Order};
use treadle_builtins::{NumberType, TupleType};
use treadle_core::prelude::*;

use super::{Context, Expr, IntoExpr, Outcome};

/// An array in a routine. Indices are `int64`s from zero up, and are not checked.
#[derive(Clone)]
pub struct View<'r> {
    pub(super) context: &'r Context<'r>,
    pub(super) ty: ArrayType,
    data: Register,
    shape: Vec<Expr<'r>>,
    strides: Vec<Expr<'r>>,
}

impl<'r> Expr<'r> {
    /// Whether NumPy would take it for an array: it is one, or a tuple or a list.
    pub fn is_array_like(self) -> bool {
        let has_length = || self.context.typing.call(names::LEN, &[self.operand()]).is_ok();
        let is_element = || self.context.typing.compiler.dtype(&self.ty()).is_some();
        self.ty().is::<ArrayType>() || self.ty().is::<TupleType>() || !is_element() && has_length()
    }

    /// As `numpy.asarray`: a sequence or a scalar is copied to a new array.
    pub fn array(self) -> Result<View<'r>, Rejection> {
        let (r, ty) = (self.context, self.ty());
        if let Some(ty) = ty.get::<ArrayType>() {
            return Ok(r.view(ty.clone(), |b| Array::open(b, &self.value())));
        }
        if self.is_array_like() {
            r.typing.call("numpy.asarray", &[self.operand()])?;
            return self.apply("numpy.asarray").array();
        }
        if r.typing.compiler.dtype(&ty).is_none() {
            return Err(Rejection::Mismatch("array", ty));
        }
        Ok(r.build(&[], |_| self))
    }

    /// As [`array`](Self::array), for an argument that must have `ndim` axes.
    pub fn array_of_rank(self, ndim: usize, name: &str) -> Result<View<'r>, Rejection> {
        let array = self.array()?;
        if array.ndim() != ndim {
            reject!("{name} must be {ndim}-dimensional, not {}", self.ty());
        }
        Ok(array)
    }

    /// A sequence as an array, and anything else as it is.
    pub fn array_or_scalar(self) -> Outcome<'r> {
        if self.is_array_like() { Ok(self.array()?.expr()) } else { Ok(self) }
    }
}

impl<'r> Context<'r> {
    fn view(
        &'r self,
        ty: ArrayType,
        code: impl FnOnce(&mut Builder<'_>) -> Result<Array>,
    ) -> View<'r> {
        let unknown = || vec![Register::zero(Scalar::I64); ty.ndim];
        let (data, shape, strides) = match self.write(code) {
            Some(array) => (array.data, array.shape, array.strides),
            None => (Register::zero(Scalar::Pointer), unknown(), unknown()),
        };
        let integer = |register| self.expr(Value::new(NumberType::I64.ty(), [register]));
        let [shape, strides] = [shape, strides].map(|all| all.into_iter().map(integer).collect());
        View { context: self, ty, data, shape, strides }
    }

    /// A new local array in C order, with its elements uninitialised.
    pub fn empty(&'r self, element: &Type, shape: &[Expr<'r>]) -> View<'r> {
        let ty = ArrayType::new(element.clone(), shape.len(), Order::C);
        self.view(ty.clone(), |b| {
            let (what, shape) = ("array made by a NumPy function", registers(shape));
            NewArray { what, space: Space::Local, ty: &ty, shape, bounds: None, align: 1 }
                .allocate(b)
        })
    }

    /// A new array of what `element` gives for each index.
    pub fn build(
        &'r self,
        shape: &[Expr<'r>],
        element: impl Fn(&[Expr<'r>]) -> Expr<'r>,
    ) -> View<'r> {
        let result = self.empty(&self.type_of(|| element(shape)), shape);
        result.fill(element);
        result
    }

    /// The shape that some shapes broadcast to. A misfit raises `ValueError`.
    pub fn broadcast_shapes(&'r self, shapes: &[&[Expr<'r>]]) -> Vec<Expr<'r>> {
        self.broadcast_shapes_or("ValueError", shapes)
    }

    /// The shape that some shapes broadcast to. A misfit raises an exception of some class.
    pub fn broadcast_shapes_or(&'r self, class: &str, shapes: &[&[Expr<'r>]]) -> Vec<Expr<'r>> {
        let mut merged: Vec<Expr<'r>> = vec![];
        for shape in shapes {
            let (before, mut fits) = (self.tuple(&merged), self.bool(true));
            let added = shape.len().saturating_sub(merged.len());
            for (extent, &own) in merged.iter_mut().rev().zip(shape.iter().rev()) {
                fits = fits & (own.eq(*extent) | own.eq(1) | extent.eq(1));
                *extent = match own.known() {
                    Some(1) => *extent,
                    Some(_) => own,
                    None => extent.unless(extent.eq(1), own),
                };
            }
            let problem = "operands could not be broadcast together with shapes {} {}";
            self.raise_if(!fits, class, problem, &[before, self.tuple(shape)]);
            merged.splice(0..0, shape[..added].iter().copied());
        }
        merged
    }

    /// Applies a function of scalars to each element of some operands, which are broadcast. The
    /// result is a scalar if they all are.
    pub fn map<const N: usize>(
        &'r self,
        operands: [Expr<'r>; N],
        function: impl Fn([Expr<'r>; N]) -> Expr<'r>,
    ) -> Outcome<'r> {
        let open = |operand: &Expr<'r>| operand.is_array_like().then(|| operand.array());
        let arrays = operands.iter().map(|operand| open(operand).transpose());
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        let shapes: Vec<_> = arrays.iter().flatten().map(View::shape).collect();
        let shape = self.broadcast_shapes(&shapes);
        let arrays: Vec<_> = arrays.iter().map(|a| Some(a.as_ref()?.stretched(&shape))).collect();
        Ok(self.build_or_scalar(&shape, |index| {
            let element = |n: usize| arrays[n].as_ref().map_or(operands[n], |a| a.get(index));
            function(std::array::from_fn(element))
        }))
    }

    /// As [`build`](Self::build), but a shape with no axes gives the one element.
    pub fn build_or_scalar(
        &'r self,
        shape: &[Expr<'r>],
        element: impl Fn(&[Expr<'r>]) -> Expr<'r>,
    ) -> Expr<'r> {
        if shape.is_empty() { element(&[]) } else { self.build(shape, element).expr() }
    }

    /// The product of some extents.
    pub fn size(&'r self, shape: &[Expr<'r>]) -> Expr<'r> {
        shape.iter().fold(self.int(1), |size, &extent| size * extent)
    }

    /// Whether two shapes are the same.
    pub fn same_shape(&'r self, a: &[Expr<'r>], b: &[Expr<'r>]) -> Expr<'r> {
        a.iter().zip(b).fold(self.bool(a.len() == b.len()), |same, (a, &b)| same & a.eq(b))
    }
}

fn registers(integers: &[Expr<'_>]) -> Vec<Register> {
    integers.iter().map(|integer| integer.register()).collect()
}

impl<'r> View<'r> {
    fn lowered(&self, b: &mut Builder<'_>) -> Result<Array> {
        let dense = Array::dense(b, self.ty.clone(), self.data, registers(&self.shape))?;
        Ok(Array { strides: registers(&self.strides), ..dense })
    }

    /// The array as a value.
    pub fn expr(&self) -> Expr<'r> {
        self.context.computed(self.ty.clone().into(), |b| Ok(self.lowered(b)?.value()))
    }

    /// The array as a value or, if it has no axes, its element.
    pub fn expr_or_scalar(&self) -> Expr<'r> {
        if self.ndim() == 0 { self.get(&[]) } else { self.expr() }
    }

    /// The type of its elements.
    pub fn element(&self) -> &Type {
        &self.ty.element
    }

    /// The type of its elements, which must be numbers.
    pub fn number(&self) -> Result<NumberType, Rejection> {
        self.element().require().copied()
    }

    /// How many axes it has.
    pub fn ndim(&self) -> usize {
        self.ty.ndim
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[Expr<'r>] {
        &self.shape
    }

    /// The step along each axis, in bytes.
    pub fn strides(&self) -> &[Expr<'r>] {
        &self.strides
    }

    /// How many elements it has.
    pub fn size(&self) -> Expr<'r> {
        self.context.size(&self.shape)
    }

    /// The element at an index.
    pub fn get(&self, index: &[Expr<'r>]) -> Expr<'r> {
        self.context.computed(self.element().clone(), |b| {
            let array = self.lowered(b)?;
            let pointer = array.element_pointer(b, &registers(index));
            array.load(b, pointer)
        })
    }

    /// Converts a value to the type of the elements, and stores it at an index.
    pub fn set(&self, index: &[Expr<'r>], value: impl IntoExpr<'r>) {
        let value = value.beside(self.context.zero(self.element())).cast(self.element());
        self.context.write(|b| {
            let array = self.lowered(b)?;
            let pointer = array.element_pointer(b, &registers(index));
            array.store(b, pointer, &value.value())
        });
    }

    /// Sets each element to what `element` gives for its index.
    pub fn fill(&self, element: impl Fn(&[Expr<'r>]) -> Expr<'r>) {
        self.context.each(&self.shape, |index| self.set(index, element(index)));
    }

    /// Copies the elements of an array of the same shape that shares no memory with this one.
    pub fn assign(&self, source: &Self) {
        self.fill(|index| source.get(index));
    }

    /// A copy in C order, with elements of some type.
    pub fn copy_as(&self, element: &Type) -> Self {
        self.context.build(&self.shape, |index| self.get(index).cast(element))
    }

    /// Replaces a state with what `body` makes of it and each element, in C order.
    pub fn fold(
        &self,
        initial: Expr<'r>,
        body: impl Fn(Expr<'r>, Expr<'r>) -> Expr<'r>,
    ) -> Expr<'r> {
        self.context.fold_indices(&self.shape, initial, &|at, state| body(state, self.get(at)))
    }

    /// A view that starts at an index, with any extents and strides.
    pub fn strided(&self, first: &[Expr<'r>], shape: &[Expr<'r>], strides: &[Expr<'r>]) -> Self {
        let data = self.context.write(|b| {
            let mut first = registers(first);
            first.resize(self.ndim(), Register::zero(Scalar::I64));
            Ok(self.lowered(b)?.element_pointer(b, &first))
        });
        let (context, ty) = (self.context, self.ty.viewed(shape.len(), Order::Any));
        let (shape, strides) = (shape.to_vec(), strides.to_vec());
        Self { context, ty, data: data.unwrap_or(self.data), shape, strides }
    }

    /// The view at an index of the first axes.
    pub fn at(&self, index: &[Expr<'r>]) -> Self {
        let view = self.strided(index, &self.shape[index.len()..], &self.strides[index.len()..]);
        if self.ty.order == Order::C { view.in_c_order() } else { view }
    }

    /// The view of `length` indices from `start` along the first axis.
    pub fn rows(&self, start: Expr<'r>, length: Expr<'r>) -> Self {
        let view = self.strided(&[start], &[&[length], &self.shape[1..]].concat(), &self.strides);
        if self.ty.order == Order::C { view.in_c_order() } else { view }
    }

    fn in_c_order(self) -> Self {
        Self { ty: self.ty.viewed(self.ndim(), Order::C), ..self }
    }

    /// An array in C order: this one if its strides allow that at run time, or else a copy.
    pub(crate) fn contiguous(&self) -> Expr<'r> {
        if self.ty.order == Order::C {
            return self.expr();
        }
        let flags = self.expr().apply(&keys::attribute("flags"));
        let itself = self.clone().in_c_order().expr();
        let copy = || self.copy_as(self.element()).expr().cast(&itself.ty());
        self.context.choose(flags.apply(&keys::attribute("c_contiguous")), || itself, copy)
    }

    /// Its elements in another shape of the same size: a view if it is in C order, or else a copy.
    pub fn reshaped(&self, shape: &[Expr<'r>]) -> Self {
        if self.ty.order != Order::C {
            return self.copy_as(self.element()).reshaped(shape);
        }
        let ty = self.ty.viewed(shape.len(), Order::C);
        self.context.view(ty.clone(), |b| Array::dense(b, ty, self.data, registers(shape)))
    }

    /// Its elements along one axis, in C order.
    pub fn raveled(&self) -> Self {
        if self.ndim() == 1 { self.clone() } else { self.reshaped(&[self.size()]) }
    }

    /// A view in a shape that it is known to broadcast to.
    pub fn stretched(&self, shape: &[Expr<'r>]) -> Self {
        let mut strides = vec![self.context.int(0); shape.len()];
        let own = self.shape.iter().zip(&self.strides).rev();
        for (stride, (extent, own)) in strides.iter_mut().rev().zip(own) {
            *stride = own.unless(extent.eq(1), 0);
        }
        self.strided(&[], shape, &strides)
    }

    /// A view in some shape, which repeats each axis of extent one. Axes of extent one beyond those
    /// of the shape are dropped, as in an assignment. A misfit raises.
    pub fn broadcast_to(&self, shape: &[Expr<'r>]) -> Self {
        let r = self.context;
        let wanted = shape.iter().rev().copied().chain(std::iter::repeat(r.int(1)));
        let pairs = self.shape.iter().rev().zip(wanted);
        let fits = pairs.fold(r.bool(true), |fits, (own, to)| fits & (own.eq(to) | own.eq(1)));
        let shapes = [r.tuple(&self.shape), r.tuple(shape)];
        r.require(fits, "could not broadcast an array of shape {} into shape {}", &shapes);
        self.stretched(shape)
    }
}
