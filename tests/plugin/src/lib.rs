//! A plugin that registers what the examples do not. `tests/python/test_plugins.py` uses it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use treadle_builtins::NumberType;
use treadle_core::ir;
use treadle_core::prelude::*;
use treadle_core::runtime::DeviceArray;

static PROBE: Extension =
    Extension { name: "probe", version: "0.1.0", requires: &["dual_numbers"], install };

treadle_plugin::export!(PROBE);

/// What the kernels of earlier launches have counted.
static TOTAL: AtomicU64 = AtomicU64::new(0);
/// How often a value has been offered to this plugin's boxing.
static OFFERED: AtomicU64 = AtomicU64::new(0);

/// A double in registers, and a whole number of hundredths in memory.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Money;

#[typetag::serde(name = "money")]
impl TypeKind for Money {
    fn decays_to(&self) -> Option<Type> {
        Some(NumberType::F64.ty())
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("money")
    }
}

impl Storage for Money {
    fn size_and_align(&self) -> (u64, u64) {
        (4, 4)
    }

    fn load(&self, b: &mut Builder<'_>, pointer: Register, _: u64) -> Result<Registers> {
        let cents = b.load_value(pointer, &NumberType::I32.ty(), None)?;
        let cents = b.convert(&cents, &NumberType::F64.ty())?.register();
        Ok([b.div(cents, 100.0)][..].into())
    }

    fn store(&self, b: &mut Builder<'_>, pointer: Register, _: u64, value: &Value) -> Result<()> {
        let cents = b.mul(value.register(), 100.0);
        let cents = b.cast(cents, Sign::Signed, Scalar::I32);
        b.store(pointer, cents);
        Ok(())
    }
}

impl Boxing for Money {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        OFFERED.fetch_add(1, Ordering::Relaxed);
        assert!(!matches!(value, HostValue::Int(-666)), "an unlucky argument");
        None
    }

    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        let DType::Record { fields, .. } = dtype else { return None };
        matches!(&**fields, [only] if only.name == "cents").then(|| Ok(Money.into()))
    }
}

fn install(registry: &mut Registry) {
    assert!(std::env::var_os("PROBE_PANICS").is_none(), "told to panic");
    install_money(registry);
    install_functions(registry);
    install_passes(registry);
    install_counting(registry);
}

fn install_money(registry: &mut Registry) {
    registry.overrides("records");
    registry.model(|_: &Money| Ok(Model::primitive(Scalar::F64).stored_as(Money)));
    registry.boxing::<Money>(Money);
    registry.conversion(
        "probe.convert",
        |_, from, to| {
            let real = NumberType::F64.ty();
            let is_out = from.is::<Money>() && *to == real;
            (is_out || (*from == real && to.is::<Money>())).then_some(Conversion::Safe)
        },
        |_, call| call.returns([call[0].register()]),
    );
    registry.adaptation(|_, own, other| {
        (own.ty == NumberType::F64.ty() && other.is::<Money>()).then(|| Money.into())
    });
    registry.constant("probe.money", Type::from(Money).to_constant());
    registry.constant("probe.nan", Constant::Float(f64::NAN));
}

fn install_functions(registry: &mut Registry) {
    registry.define(
        ["probe.twice"],
        "probe.twice",
        |query| {
            let [function, argument] = query.exactly()?;
            query.typing.warn("it is called twice");
            let result = query.typing.call_value(function, std::slice::from_ref(argument), &[])?;
            Ok(Signature::returning(result.ty).with(2_i64))
        },
        |b, call| {
            let times = Register::int(Scalar::I64, *call.data::<i64>()?);
            let last = b.for_range(0, times, &call[1].registers, |b, _, state| {
                let argument = Value::new(call.result.clone(), state.to_vec());
                Ok(b.call_value(&call[0], &[argument], &[])?.registers.to_vec())
            })?;
            call.returns(last)
        },
    );
    let of_index = |_: &Query<'_>| {
        Ok(Signature::returning(NumberType::I64).parameters([NumberType::I64.ty()]))
    };
    registry.define(["probe.prime"], "probe.prime", of_index, |b, call| {
        let index = call[0].register();
        let is_past = b.compare_as(Sign::Unsigned, Relation::Ge, index, 4);
        b.raise_if(is_past, "IndexError", Message::from("no prime ").number(index));
        let contents = GlobalContents::Constant([2, 3, 5, 7].into());
        let table = b.global(Global { contents, align: 1 });
        let place = b.offset(table, index, 1);
        let prime = b.load(place, Scalar::I8);
        call.returns([b.cast(prime, Sign::Unsigned, Scalar::I64)])
    });
    registry.define(["probe.last_of"], "probe.last_of", of_index, |b, call| {
        let (what, space, extents) = ("probe's array", Space::Local, &call[0].registers[..]);
        let request = Allocation { what, space, extents, bounds: None, item_bytes: 8, align: 8 };
        let memory = b.allocate(&request)?;
        b.for_range(0, extents[0], &[], |b, index, _| {
            let place = b.offset(memory, index, 8);
            b.store(place, index);
            Ok(vec![])
        })?;
        let last = b.sub(extents[0], 1);
        let place = b.offset(memory, last, 8);
        call.returns([b.load(place, Scalar::I64)])
    });
    registry.template(["probe.bad_template"], "probe.bad_template", |_| panic!("in a template"));
    registry.define(["probe.bad_lowering"], "probe.bad_lowering", of_index, |_, _| {
        panic!("in a lowering")
    });
    registry.define(["probe.bad_code"], "probe.bad_code", of_index, |b, call| {
        call.returns([b.add(call[0].register(), Register::float(Scalar::F32, 1.0))])
    });
}

fn install_passes(registry: &mut Registry) {
    registry.option("sines_are_cosines", Constant::Bool(false));
    let swap = |function: &mut ir::Function, _: &PassContext<'_>| {
        for instruction in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
            match &mut instruction.op {
                ir::Op::Constant(Constant::Symbol(name)) if **name == *"math.sin" => {
                    *name = "math.cos".into();
                }
                ir::Op::Attribute(_, name) if **name == *"sin" => *name = "cos".into(),
                _ => {}
            }
        }
        Ok(())
    };
    registry.ir_pass("swap_sines", swap).only_with("sines_are_cosines");

    registry.option("count_stores", Constant::Int(0));
    let count = |writer: &mut Writer, context: &PassContext<'_>| {
        let weight = context.compiler.option("count_stores").and_then(Constant::as_int);
        assert!(weight >= Some(0), "a negative weight");
        let Some(weight @ 1..) = weight else { return Ok(()) };
        writer.rewrite(0, &mut |writer: &mut Writer, op: &Op| {
            if matches!(op.kind, OpKind::Store(_)) {
                let counter = writer.hidden_parameter("probe.counter");
                let weight = Register::int(Scalar::I64, weight as i64);
                writer.generic(GenericOp::new("probe.count"), &[counter, weight]);
            }
            Ok(writer.push_copy(op))
        })
    };
    registry.pass("count_stores", PassStage::BeforeTarget, count);
}

fn install_counting(registry: &mut Registry) {
    let adds = DeclaredAccess::new(AccessKind::Atomic, 0, 8);
    registry.op("probe.count", OpDeclaration::new(Effects::Writes).access(adds));
    registry.expansion("probe.count", |writer, op| {
        writer.atomic(AtomicOp::Add, op.operands[0], &[op.operands[1]]);
        Ok(Registers::new())
    });
    registry.hidden_parameter("probe.counter", Scalar::Pointer, |launch, arguments| {
        let counter = DeviceArray::<u64>::zeros(launch.device.clone(), &[1]);
        let mut counter = counter.map_err(|error| error.to_string())?;
        if let HostValue::Array(array) = (&mut counter).into() {
            arguments.push_buffer(array);
        }
        arguments.write_backs.push(Box::new(move || {
            TOTAL.fetch_add(counter.to_vec()?[0], Ordering::Relaxed);
            Ok(())
        }));
        Ok(())
    });
    for (name, count) in [("probe.total", &TOTAL), ("probe.offered", &OFFERED)] {
        registry.hidden_parameter(name, Scalar::I64, |_, arguments| {
            arguments.push(count.load(Ordering::Relaxed));
            Ok(())
        });
        registry.define(
            [name],
            name,
            |_| Ok(Signature::returning(NumberType::I64)),
            move |b, call| call.returns([b.hidden_parameter(name)]),
        );
    }
}
