//! Formulas on the CPU and on every GPU there is, and snapshots of their IR and errors.

use stencil::Stencil;
use treadle_jit::{Backend, DeviceArray, Form, NvptxTarget, Options, parse_signature, render};

const HEAT: &str = "stencil heat(u, rate) wrap
  around = u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1];
  u[0, 0] + rate * (around - 4 * u[0, 0])";

const ROWS: i32 = 19;
const COLUMNS: i32 = 35;

fn height(row: i32, column: i32) -> f64 {
    f64::from((row * 7 + column * column) % 11)
}

fn cells(value: impl Fn(i32, i32) -> f64) -> Vec<f64> {
    (0..ROWS * COLUMNS).map(|cell| value(cell / COLUMNS, cell % COLUMNS)).collect()
}

fn check(formula: &str, expected: impl Fn(i32, i32) -> f64) {
    let (stencil, shape) =
        (Stencil::new("test.stencil", formula).unwrap(), [ROWS, COLUMNS].map(|n| n as usize));
    let gpus = (0..).map_while(|ordinal| Backend::cuda(ordinal).ok());
    for backend in gpus.chain([Backend::cpu()]) {
        let grid = DeviceArray::with_shape(&backend, &cells(height), &shape).unwrap();
        let mut out = DeviceArray::<f64>::zeros(&backend, &shape).unwrap();
        stencil.apply(&backend, (&mut out).into(), &[(&grid).into(), 0.125_f64.into()]).unwrap();
        assert_eq!(out.to_vec().unwrap(), cells(&expected));
    }
}

#[test]
fn heat_spreads_round_a_torus() {
    let at = |row: i32, column: i32| height(row.rem_euclid(ROWS), column.rem_euclid(COLUMNS));
    check(HEAT, |r, c| {
        at(r, c) / 2.0 + (at(r - 1, c) + at(r + 1, c) + at(r, c - 1) + at(r, c + 1)) / 8.0
    });
}

#[test]
fn edges_clamp_and_functions_apply() {
    let at = |row: i32, column: i32| height(row.clamp(0, ROWS - 1), column.clamp(0, COLUMNS - 1));
    check("stencil slope(u, h) clamp max(sqrt(u[2, -3]), -u[0, 0] / h + 9.5)", |r, c| {
        at(r + 2, c - 3).sqrt().max(9.5 - 8.0 * at(r, c))
    });
}

fn stage(formula: &str, form: Form) -> String {
    let rendered = Stencil::new("test.stencil", formula).and_then(|stencil| {
        let (kernel, h100) = (stencil.kernel(), NvptxTarget::new((9, 0), None)?);
        let grid =
            parse_signature(&*treadle_jit::standard_compiler()?, "(float32[:, ::1], float32)")?
                .arguments;
        let types = [&grid[..1], &grid].concat();
        Ok(render(kernel.compiler(), kernel.function(), &types, &Options::default(), &h100, form)?)
    });
    rendered.unwrap_or_else(|error| error.to_string())
}

#[test]
fn a_formula_compiles_for_a_gpu_without_one() {
    insta::assert_snapshot!("typed", stage("stencil shift(u, k) clamp k * u[0, 1]", Form::Typed));
    assert!(stage(HEAT, Form::Ptx).contains(".entry treadle_heat"));
}

#[test]
fn errors_point_into_the_formula() {
    let bodies = ["u[0, 0] +", "u[0, 0] k", "v[0, 0]", "u[k, 0]", "u * 2", "sine(k)"];
    let errors =
        bodies.map(|body| stage(&format!("stencil bad(u, k) wrap\n  {body}"), Form::Typed));
    insta::assert_snapshot!("errors", errors.join("\n\n"));
}
