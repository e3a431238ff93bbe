//! A context manager that an extension defines, through a launch on the current device.

use std::sync::Arc;

use treadle_jit::builtins::NumberType;
use treadle_jit::core::prelude::*;
use treadle_jit::{Backend, DeviceArray, Kernel, KernelOptions, LaunchShape, standard_compiler};

use crate::support::kernel;

/// Makes `with array as depth:` count, in the array's first element, the blocks that are open.
fn install(registry: &mut Registry) {
    for (method, step) in [(names::ENTER, 1), (names::EXIT, -1)] {
        registry.define(
            [keys::method(method)],
            &format!("depth.{method}"),
            |query| {
                query.arguments[0].require::<treadle_jit::array::ArrayType>()?;
                Ok(Signature::returning(NumberType::I64))
            },
            move |b, call| {
                let (first, step) =
                    (b.constant(&Constant::Int(0))?, b.constant(&Constant::Int(step))?);
                let old = b.call(names::GETITEM, &[call[0].clone(), first.clone()])?;
                let new = b.call("operator.add", &[old, step])?;
                b.call(names::SETITEM, &[call[0].clone(), first, new.clone()])?;
                Ok(new)
            },
        );
    }
}

const SOURCE: &str = "
def kernel(open, seen):
    for i in range(9):
        with open as outer, open:
            seen[i] = 10 * outer + open[0]
            if i == 0:
                continue
            if i == 2:
                break
    with open as depth:
        seen[3] = depth
        return
";

#[test]
fn every_way_out_of_a_block_exits_its_managers() {
    let mut compiler = treadle_jit::Compiler::clone(&standard_compiler().unwrap());
    compiler.install("depth", "1", install).unwrap();
    let kernel = Kernel::new(Arc::new(compiler), kernel(SOURCE), KernelOptions::default());
    let backend = Backend::current().unwrap();
    let [mut open, mut seen] =
        [1, 4].map(|n| DeviceArray::from_slice(&backend, &vec![0_i64; n]).unwrap());
    kernel
        .launch(&backend, LaunchShape::linear(1, 1), &[(&mut open).into(), (&mut seen).into()])
        .unwrap();
    assert_eq!((open.to_vec().unwrap(), seen.to_vec().unwrap()), (vec![0], vec![12, 12, 12, 1]));
}
