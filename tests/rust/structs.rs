//! Structs, records and ragged data from Rust: the derive, and snapshots of lowerings and errors.

use std::sync::Arc;

use treadle_jit::array::{ArrayType, Order};
use treadle_jit::core::runtime::{DType, Field, HostArray};
use treadle_jit::ragged::{Column, Node, RecordForm};
use treadle_jit::structs::Struct;
use treadle_jit::{
    Backend, DeviceArray, Form, HostValue, Kernel, LaunchShape, Options, Type, render,
    standard_compiler,
};

use crate::support::{kernel, sm_90, snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Struct)]
#[treadle(crate = treadle_jit::structs, element)]
#[repr(C)]
struct Interval {
    lo: f32,
    hi: f32,
}

#[derive(Clone, Debug, PartialEq, Struct)]
#[treadle(crate = treadle_jit::structs)]
struct Settings {
    enabled: bool,
    bounds: Interval,
    limit: Option<i64>,
    r#type: [u8; 2],
}

#[derive(Struct)]
#[treadle(crate = treadle_jit::structs)]
struct Job {
    settings: Settings,
    shifts: Vec<f32>,
    out: HostValue,
}

const SETTINGS: Settings =
    Settings { enabled: true, bounds: Interval { lo: -1.0, hi: 1.0 }, limit: None, r#type: [3, 4] };

fn launch(source: &str, threads: u32, arguments: &[HostValue]) {
    let kernel = Kernel::new(standard_compiler().unwrap(), kernel(source), Default::default());
    kernel
        .launch(&Backend::current().unwrap(), LaunchShape::linear(1, threads), arguments)
        .unwrap();
}

fn stage(types: &[Type], source: &str) -> String {
    render(
        &standard_compiler().unwrap(),
        &kernel(source),
        types,
        &Options::default(),
        &sm_90(),
        Form::Mlir,
    )
    .unwrap_or_else(|error| error.to_string())
}

fn array_of(element: Type) -> Type {
    ArrayType::new(element, 1, Order::C).into()
}

#[test]
fn a_derived_struct_is_an_argument_and_an_element() {
    let mut out = DeviceArray::<Interval>::zeros(&Backend::current().unwrap(), &[2]).unwrap();
    let job = Job { settings: SETTINGS, shifts: vec![10.0, 20.0], out: (&mut out).into() };
    let source = "
def kernel(job):
    i = cuda.grid(1)
    if job.settings.enabled and job.settings.limit is None:
        job.out[i] = job.settings.bounds
        job.out[i].hi += job.shifts[i] + job.settings.type[1]";
    launch(source, 2, &[job.into()]);
    assert_eq!(out.to_vec().unwrap(), [15.0, 25.0].map(|hi| Interval { lo: -1.0, hi }));
}

#[test]
fn a_derived_struct_comes_back_from_its_scalars() {
    let (compiler, mut arguments) = (standard_compiler().unwrap(), Default::default());
    assert_eq!(compiler.type_of(&SETTINGS.into()), Ok(Settings::ty()));
    compiler.unbox(&Settings::ty(), &SETTINGS.into(), &mut arguments).unwrap();
    let boxed = compiler.boxed(&Settings::ty(), &arguments.words).unwrap();
    assert_eq!(Interval::try_from(boxed.clone()), Err("expected Interval, not Settings".into()));
    assert_eq!(boxed.try_into(), Ok(SETTINGS));
}

#[test]
fn structs_and_records_lower_to_plain_loads_and_stores() {
    let source = "
def kernel(a):
    a[1].hi = a[0].lo";
    snapshot("structs", "struct_field", &stage(&[array_of(Interval::ty())], source));
    let field = |name: &str, dtype, offset| Field { name: name.into(), dtype, offset };
    let fields = [field("lo", DType::UInt(1), 0), field("hi", DType::Float(4), 1)].into();
    let packed = DType::Record { fields, size: 5, aligned: false, class: None };
    let packed = standard_compiler().unwrap().type_of_dtype(&packed).unwrap();
    snapshot("structs", "packed_record_field", &stage(&[array_of(packed)], source));
}

#[test]
fn errors_of_structs_say_what_to_do() {
    let errors = ["v.lo = 1", "x = v.width", "x = type(v)(1.0)"]
        .map(|line| stage(&[Interval::ty()], &format!("\ndef kernel(v):\n    {line}")));
    snapshot("structs", "errors", &errors.join("\n\n"));
}

/// `[[{x: 1}, {x: 2}], [], [{x: 4}]]`.
fn events() -> HostValue {
    let x = Column::new(Node::Numbers, vec![HostArray::from_vec(vec![1.0_f64, 2.0, 4.0])], vec![])
        .unwrap();
    let record = RecordForm { fields: Some(vec![Arc::from("x")]), name: None, behavior: None };
    let points = Column::new(Node::Record(record), vec![], vec![x]).unwrap();
    let offsets = HostArray::from_vec(vec![0_i32, 2, 2, 3]);
    Column::new(Node::Offsets, vec![offsets], vec![points]).unwrap().array(3)
}

#[test]
fn a_column_is_an_argument() {
    let mut out = DeviceArray::<f64>::zeros(&Backend::current().unwrap(), &[3]).unwrap();
    let source = "
def kernel(events, out):
    out[cuda.grid(1)] = sum(events[cuda.grid(1)].x)";
    launch(source, 3, &[events(), (&mut out).into()]);
    assert_eq!(out.to_vec().unwrap(), [3.0, 0.0, 4.0]);
}

#[test]
fn a_column_checks_its_buffers() {
    let numbers =
        || Column::new(Node::Numbers, vec![HostArray::from_vec(vec![1.0_f64])], vec![]).unwrap();
    let refusal = |node, buffers| Column::new(node, buffers, vec![numbers()]).unwrap_err();
    assert_eq!(refusal(Node::Ranges, vec![]), "Ranges takes 2 buffers and 1 contents");
    assert_eq!(
        refusal(Node::Offsets, vec![HostArray::from_vec(vec![0.0_f32])]),
        "Offsets cannot take a buffer of float32"
    );
    assert_eq!(
        refusal(Node::Text { is_utf8: true }, vec![]),
        "text is made of lists of uint8, not of float64"
    );
}

#[test]
fn ragged_data_lowers_to_loads_of_offsets() {
    let types = [standard_compiler().unwrap().type_of(&events()).unwrap()];
    let stage = |value: &str| stage(&types, &format!("\ndef kernel(events):\n    return {value}"));
    snapshot("ragged", "last_of_a_list", &stage("events[2][-1].x"));
    snapshot("ragged", "errors", &["events.y", "np.asarray(events)"].map(stage).join("\n\n"));
}
