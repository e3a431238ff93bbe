//! What a Rust program with a language or types of its own needs. The API reference quotes these.

use treadle_jit::array::{Array, ArrayType};
use treadle_jit::builtins::{NumberType, composite};
use treadle_jit::core::ir::{FunctionBuilder, Parameter, SourceFile, Span};
use treadle_jit::core::prelude::*;
use treadle_jit::structs::Struct;
use treadle_jit::{Backend, DeviceArray, Globals, Kernel, LaunchShape, standard_compiler};

use crate::support::extended;

/// The array after one thread has been launched on it.
fn run(kernel: &Kernel, items: &[f64]) -> Result<Vec<f64>, treadle_jit::Error> {
    let backend = Backend::current()?;
    let mut x = DeviceArray::from_slice(&backend, items)?;
    kernel.launch(&backend, LaunchShape::linear(1, 1), &[(&mut x).into()])?;
    Ok(x.to_vec()?)
}

#[derive(Clone, Copy, Struct)]
#[treadle(crate = treadle_jit::structs)]
struct Interval {
    lo: f64,
    hi: f64,
}

#[test]
fn indented_text_names_the_programs_types_and_constants() -> Result<(), treadle_jit::Error> {
    let text = "
        from treadle import cuda

        SLOTS = 2 * WIDTH

        def clamp(x):
            wide = Interval(LIMITS.lo * SCALE, LIMITS.hi * SCALE)
            slots = cuda.local.array(SLOTS, Interval)
            slots[0] = wide
            x[0] = min(max(x[0], slots[0].lo), slots[0].hi) + len(slots)
    ";
    let globals = Globals::new()
        .class::<Interval>()
        .constant("LIMITS", Interval { lo: -1.0, hi: 1.0 })
        .constant("SCALE", 0.5_f32)
        .constant("WIDTH", 4_i64);
    let kernel = Kernel::from_source_with("clamp.py", text, "clamp", globals)?;
    assert_eq!(run(&kernel, &[3.0])?, [8.5]);
    Ok(())
}

#[test]
fn errors_in_indented_text_keep_their_lines() {
    let text = "\n\tdef first(x):\n# A comment.\n\n\t\tx[0] = missing\n";
    let error = run(&Kernel::from_source("tabs.py", text, "first").unwrap(), &[0.0]).unwrap_err();
    assert!(error.to_string().contains("tabs.py:5"), "{error}");
    let uneven = "\n        def first(x):\n            x[0] = 1\n    x[1] = 2\n";
    let error = Kernel::from_source("uneven.py", uneven, "first").err().unwrap();
    assert!(error.to_string().contains("uneven.py:2"), "{error}");
}

#[test]
fn a_built_function_has_variables_and_loops() -> Result<(), treadle_jit::Error> {
    let file = SourceFile::new("total.txt", "x[0] = total of x");
    let mut b = FunctionBuilder::new("total", vec![Parameter::new("x")], Span::of_line(&file, 1));
    let (x, zero) = (b.arguments()[0], b.constant(Constant::Int(0)));
    let (total, iterator) = (b.variable(Some("total")), b.variable(None));
    let (head, body, after) = (b.block(), b.block(), b.block());
    b.set_span(Span::of_bytes(&file, 7..17));
    let first = b.apply(names::ITER, &[x]);
    b.write(total, zero);
    b.write(iterator, first);
    b.jump(head);

    b.switch_to(head);
    let (sum, state) = (b.read(total), b.read(iterator));
    let more = b.apply(names::HAS_NEXT, &[state]);
    b.branch(more, body, after);

    b.switch_to(body);
    let (item, next) = (b.apply(names::ITEM, &[state]), b.apply(names::ADVANCE, &[state]));
    let larger = b.apply("operator.add", &[sum, item]);
    b.write(total, larger);
    b.write(iterator, next);
    b.jump(head);

    b.switch_to(after);
    b.apply(names::SETITEM, &[x, zero, sum]);
    b.return_none();
    let kernel = Kernel::new(standard_compiler()?, b.finish()?.into(), Default::default());
    assert_eq!(run(&kernel, &[1.0, 2.0, 4.0])?, [7.0, 2.0, 4.0]);
    Ok(())
}

fn type_mean(query: &Query<'_>) -> Resolved {
    let [array] = query.exactly()?;
    if array.require::<ArrayType>()?.ndim != 1 {
        reject!("takes an array of one axis, not {}", array.ty);
    }
    Ok(Signature::returning(NumberType::F64))
}

fn lower_mean(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let array = Array::open(b, &call[0])?;
    let is_empty = b.compare(Relation::Eq, array.shape[0], 0);
    b.raise_if(is_empty, "ValueError", "the array is empty");
    let zero = Register::float(Scalar::F64, 0.0);
    let total = b.for_range(0, array.shape[0], &[zero], |b, index, state| {
        let pointer = array.element_pointer(b, &[index]);
        let item = b.load_value(pointer, &array.ty.element, None)?;
        let item = b.convert(&item, &call.result)?;
        Ok(vec![b.add(state[0], item.register())])
    })?;
    let count = b.cast(array.shape[0], Sign::Signed, Scalar::F64);
    call.returns([b.div(total[0], count)])
}

#[test]
fn a_lowering_and_a_composite() -> Result<(), treadle_jit::Error> {
    let kernel = extended("\ndef kernel(x):\n    x[0] = x.average() + x.ends()", |registry| {
        registry.define([keys::method("average")], "mine.mean", type_mean, lower_mean);
        composite::define(registry, &[&keys::method("ends")], "mine.ends", |c, arguments| {
            let [items] = composite::exactly(arguments)?;
            let (first, last) = (c.int(0)?, c.int(-1)?);
            let first = c.call(names::GETITEM, &[&items, &first])?;
            let last = c.call(names::GETITEM, &[&items, &last])?;
            c.call("operator.add", &[&first, &last])
        });
    });
    assert_eq!(run(&kernel, &[1.0, 2.0, 6.0])?[0], 10.0);
    Ok(())
}
