//! What an extension adds to a launch: hidden parameters, attributes, link inputs and targets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use treadle_jit::builtins::NumberType;
use treadle_jit::core::draft::Draft;
use treadle_jit::core::prelude::*;
use treadle_jit::core::{Stage, TargetInfo};
use treadle_jit::{
    Backend, CpuTarget, DeviceArray, Form, Kernel, LaunchShape, NvptxTarget, Platform, Target,
    artifact, parse_signature,
};

use crate::support::{extended, run, run_checked, sm_90, view};

const ONE_ARRAY: &str = "void(int64[::1])";

fn define(
    registry: &mut Registry,
    name: &str,
    code: impl Fn(&mut Builder<'_>) -> Register + Send + Sync + 'static,
) {
    let typing = |_: &Query<'_>| Ok(Signature::returning(NumberType::I64));
    registry.define([name], name, typing, move |b, call| call.returns([code(b)]));
}

fn refusal_ahead_of_time(kernel: &Kernel) -> String {
    let types = parse_signature(kernel.compiler(), ONE_ARRAY).unwrap().arguments;
    artifact::compile(kernel, &types, &sm_90(), false).err().unwrap().to_string()
}

#[test]
fn a_hidden_parameter_is_filled_once_for_each_launch() {
    let source = "
def deep(n):
    if n == 0:
        return cuda.serial()
    return deep(n - 1)
def kernel(out):
    if out[0] < 0:
        raise ValueError('negative')
    out[0] = deep(3)";
    let kernel = extended(source, |registry| {
        let launches = AtomicU64::new(0);
        registry.hidden_parameter("serial", Scalar::I64, move |launch, arguments| {
            arguments.push(
                100 * u64::from(launch.shape.block[0]) + launches.fetch_add(1, Ordering::Relaxed),
            );
            Ok(())
        });
        define(registry, "cuda.serial", |b| b.hidden_parameter("serial"));
    });
    let results = [run(&kernel, 1, &[0]), run(&kernel, 1, &[0]), run_checked(&kernel, 1, &[0])];
    assert_eq!(results.map(Result::unwrap), [[100], [101], [102]]);
    assert!(refusal_ahead_of_time(&kernel).contains("hidden parameter 'serial'"));
}

#[test]
fn a_hidden_parameter_that_cannot_be_filled_names_its_extension() {
    type Fill = fn(&LaunchContext<'_>, &mut Arguments) -> Result<(), String>;
    let faults: [(Fill, &str); 3] = [
        (|_, _| Err("no luck".into()), "cannot be filled: no luck"),
        (|_, _| Ok(()), "exactly one word"),
        (|_, _| panic!("on purpose"), "panicked: on purpose"),
    ];
    for (fill, expected) in faults {
        let kernel = extended("\ndef kernel(out):\n    out[0] = cuda.secret()", |registry| {
            registry.hidden_parameter("secret", Scalar::I64, fill);
            define(registry, "cuda.secret", |b| b.hidden_parameter("secret"));
        });
        let error = run(&kernel, 1, &[0]).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("'mine'"), "{error}");
    }
}

#[test]
fn a_cluster_shape_reaches_the_code_and_constrains_the_grid() {
    let kernel =
        extended("\ndef kernel(out):\n    out[cuda.blockIdx.x] = cuda.rank()", |registry| {
            define(registry, "cuda.rank", |b| {
                b.set_launch_attribute(LaunchAttribute::ClusterShape([2, 1, 1]));
                let rank = if b.typing.target.is_gpu() {
                    b.generic(
                        GenericOp::new("nvvm.read.ptx.sreg.cluster.ctarank").result(Scalar::I32),
                        &[],
                    )[0]
                } else {
                    let block = b.geometry(Geometry::Block, 0);
                    b.and(block, 1)
                };
                b.cast(rank, Sign::Signed, Scalar::I64)
            });
        });
    assert!(view(&kernel, ONE_ARRAY, Form::Ptx).unwrap().contains(".reqnctapercluster 2, 1, 1"));
    let types = parse_signature(kernel.compiler(), ONE_ARRAY).unwrap().arguments;
    let old = artifact::compile(&kernel, &types, &NvptxTarget::new((8, 0), None).unwrap(), false);
    assert!(old.err().unwrap().message.contains("9.0"));

    let current = Backend::current().unwrap();
    let has_clusters = current.target().unwrap().info().compute_capability >= (9, 0);
    let backend = if has_clusters { current } else { Backend::cpu() };
    let mut out = DeviceArray::<i64>::zeros(&backend, &[4]).unwrap();
    let mut launch =
        |blocks| kernel.launch(&backend, LaunchShape::linear(blocks, 1), &[(&mut out).into()]);
    assert!(launch(3).unwrap_err().to_string().contains("clusters of [2, 1, 1]"));
    launch(4).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0, 1, 0, 1]);
}

#[test]
fn a_link_input_is_linked_on_a_gpu() {
    const PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64
.visible .func (.param .b64 result) answer() { st.param.b64 [result], 42; ret; }";
    let kernel =
        extended("\ndef kernel(out):\n    out[0] = cuda.answer() + cuda.answer()", |registry| {
            define(registry, "cuda.answer", |b| {
                if !b.typing.target.is_gpu() {
                    return Register::int(Scalar::I64, 42);
                }
                b.link("answer.ptx", PTX.as_bytes());
                b.external("answer", Effects::Pure, &[], Some(Scalar::I64)).unwrap()
            });
        });
    assert_eq!(run(&kernel, 1, &[0]).unwrap(), [84]);
    let types = parse_signature(kernel.compiler(), ONE_ARRAY).unwrap().arguments;
    let typed =
        kernel.compiler().infer(kernel.function(), &types, &Options::default(), sm_90().info());
    let linked = kernel.options().link_for(&typed.unwrap().lower(Default::default()).unwrap());
    assert_eq!(linked.iter().map(|input| &*input.data).collect::<Vec<_>>(), [PTX.as_bytes()]);
    assert!(refusal_ahead_of_time(&kernel).contains("linked with answer.ptx"));
}

/// The CPU's back end, or one that panics.
struct Wrapper {
    panics: bool,
}

impl Target for Wrapper {
    fn info(&self) -> TargetInfo {
        CpuTarget.info()
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", CpuTarget.fingerprint(), self.panics)
    }

    fn compile(&self, draft: &Draft) -> Result<Vec<u8>> {
        assert!(!self.panics, "on purpose");
        CpuTarget.compile(draft)
    }

    fn render(&self, draft: &Draft, stage: Stage) -> Result<String> {
        CpuTarget.render(draft, stage)
    }
}

#[test]
fn a_registered_target_has_overloads_of_its_own_and_is_guarded() {
    let kernel = extended("\ndef kernel(out):\n    out[0] += 1", |registry| {
        for (name, panics) in [("sound", false), ("broken", true)] {
            registry.target(name, move || {
                Ok(Platform::new(Arc::new(Wrapper { panics }), (&Backend::cpu()).into()))
            });
        }
    });
    let [sound, broken] = ["sound", "broken"].map(|name| kernel.compiler().platform(name).unwrap());
    let (mut out, shape) =
        (DeviceArray::<i64>::zeros(&sound, &[1]).unwrap(), LaunchShape::linear(1, 1));
    for _ in 0..2 {
        kernel.launch_on(&sound, shape, &[(&mut out).into()]).unwrap();
        kernel.launch(&Backend::cpu(), shape, &[(&mut out).into()]).unwrap();
    }
    assert_eq!((out.to_vec().unwrap(), kernel.overloads().len()), (vec![4], 2));
    let error = kernel.launch_on(&broken, shape, &[(&mut out).into()]).unwrap_err().to_string();
    assert!(error.contains("'mine' panicked: on purpose"), "{error}");
    assert!(kernel.compiler().platform("absent").err().unwrap().message.contains("\"sound\""));
}

#[test]
fn what_an_extension_registers_is_listed_under_it() {
    let kernel = extended("\ndef kernel():\n    pass", |registry| {
        registry.op("mine.op", OpDeclaration::new(Effects::Pure));
        registry.pass("my_pass", PassStage::Lowered, |_, _| Ok(()));
        registry.option("my_option", Constant::Bool(false));
        registry.hidden_parameter("my_seed", Scalar::I64, |_, _| Ok(()));
        registry.target("my_target", || Err("absent".into()));
    });
    let own = kernel.compiler().registered_names("mine");
    let lists = [own.ops, own.passes, own.options, own.hidden_parameters, own.targets];
    let names = lists.map(|names| names.into_iter().collect::<Vec<_>>().join(" "));
    assert_eq!(names, ["mine.op", "my_pass", "my_option", "my_seed", "my_target"]);
}
