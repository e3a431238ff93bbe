//! Counts the bytes that each source line reads from and writes to a kernel's arguments.
//!
//! The extension registers an option, a pass, an op and a hidden parameter. Given a [`Profile`] as
//! the option `traffic`, the pass puts a counting op before each access, the launch supplies the
//! counters, and their totals are added to the profile when the kernel has finished.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use treadle_core::analysis::{Provenance, Root};
use treadle_core::ir::Foreign;
use treadle_core::prelude::*;
use treadle_core::runtime::DeviceArray;

/// The extension.
pub static TRAFFIC: Extension =
    Extension { name: "traffic", version: "0.1.0", requires: &[], install };

inventory::submit!(&TRAFFIC);

/// The op `(counter, bytes)`, which adds to a counter.
const COUNT: &str = "traffic.count";
/// The hidden parameter: for each origin of the draft, the bytes read and then the bytes written.
const COUNTERS: &str = "traffic.counters";

fn install(registry: &mut Registry) {
    registry.checked_option("traffic", Constant::None, |value| {
        Profile::of(value).map(|_| value.clone()).ok_or("it takes a traffic::Profile".into())
    });
    registry.pass("count_traffic", PassStage::BeforeTarget, insert_counts).only_with("traffic");

    let adds = DeclaredAccess::new(AccessKind::Atomic, 0, 8);
    registry.op(COUNT, OpDeclaration::new(Effects::Writes).access(adds));
    registry.expansion(COUNT, |writer, op| {
        writer.atomic(AtomicOp::Add, op.operands[0], &[op.operands[1]]);
        Ok(Registers::new())
    });
    registry.hidden_parameter(COUNTERS, Scalar::Pointer, supply_counters);
}

/// It goes by declarations, so it counts other extensions' ops as well as loads and stores.
fn insert_counts(writer: &mut Writer, _: &PassContext<'_>) -> Result<()> {
    let provenance = Provenance::across_calls(&writer.draft);
    let is_argument =
        |pointer| provenance.roots(pointer).iter().any(|root| matches!(root, Root::Parameter(_)));
    for function in 0..writer.draft.functions.len() {
        // A rewrite renames operands, and the analysis knows the old names, so it is asked first.
        // In a simplified draft the rewrite visits ops in the same order.
        let accesses_of = |op: &Op| {
            let mut accesses = op.declaration().accesses;
            accesses.retain(|access| is_argument(op.operands[access.pointer]));
            accesses
        };
        let counted: Vec<_> = writer.draft.functions[function].ops().map(accesses_of).collect();
        let mut counted = counted.into_iter();
        writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| {
            for access in counted.next().unwrap_or_default() {
                count(writer, op, &access);
            }
            Ok(writer.push_copy(op))
        })?;
    }
    Ok(())
}

fn count(writer: &mut Writer, op: &Op, access: &DeclaredAccess) {
    let items = access.count.map_or(Register::int(Scalar::I64, 1), |count| op.operands[count]);
    let items = writer.cast(items, Sign::Signed, Scalar::I64);
    let (bytes, counters) =
        (writer.mul(items, access.bytes as i64), writer.hidden_parameter(COUNTERS));
    for (column, applies) in [(0, access.kind.reads()), (1, access.kind.writes())] {
        if applies {
            let counter = writer.offset(counters, 2 * i64::from(op.origin.0) + column, 8);
            writer.generic(GenericOp::new(COUNT), &[counter, bytes]);
        }
    }
}

fn supply_counters(launch: &LaunchContext<'_>, arguments: &mut Arguments) -> Result<(), String> {
    let profile = launch.compiler.option("traffic").and_then(Profile::of).ok_or("no profile")?;
    let lines: Vec<_> = launch.draft.origins.iter().map(|origin| origin.span.start.line).collect();
    let counters = DeviceArray::<u64>::zeros(launch.device.clone(), &[lines.len(), 2]);
    let mut counters = counters.map_err(|error| error.to_string())?;
    if let HostValue::Array(array) = (&mut counters).into() {
        arguments.push_buffer(array);
    }
    arguments.write_backs.push(Box::new(move || {
        let (counted, mut totals) = (counters.to_vec()?, profile.0.lock().unwrap());
        for (line, pair) in
            lines.into_iter().zip(counted.chunks(2)).filter(|(_, pair)| *pair != [0, 0])
        {
            let total = totals.entry(line).or_default();
            (total.read, total.written) = (total.read + pair[0], total.written + pair[1]);
        }
        Ok(())
    }));
    Ok(())
}

/// The bytes that one line has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    /// From memory.
    pub read: u64,
    /// To memory.
    pub written: u64,
}

/// The traffic of all launches so far, by line. Clones share it.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<BTreeMap<u32, Bytes>>>);

impl Profile {
    /// The value to give for the option `traffic`.
    pub fn option(&self) -> Constant {
        Constant::Foreign(Foreign { label: "profile".into(), payload: Arc::new(self.clone()) })
    }

    /// Each line that has moved any bytes.
    pub fn lines(&self) -> Vec<(u32, Bytes)> {
        self.0.lock().unwrap().clone().into_iter().collect()
    }

    fn of(option: &Constant) -> Option<Self> {
        let Constant::Foreign(foreign) = option else { return None };
        foreign.payload.downcast_ref().cloned()
    }
}
