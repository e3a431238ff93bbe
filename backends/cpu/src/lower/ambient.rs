//! The parameters that tell a function which thread is running it.

use treadle_core::draft::{Function, Register, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Geometry, IntOp};

/// The last parameters of every function. LLVM drops those that are not used.
#[derive(Clone, Copy)]
pub struct Ambient {
    /// The address of the [`Place`](crate::abi::Place).
    pub place: Register,
    pub shared: Register,
    pub frame: Register,
    /// How many calls are under way.
    pub depth: Register,
    /// Whether the thread is in the [interior](super::interior) of its row.
    pub is_interior: Register,
    /// The axes of each [`Geometry`], in its order.
    pub geometry: [[Register; 3]; 4],
}

impl Ambient {
    const SCALARS: [Scalar; 5] =
        [Scalar::Pointer, Scalar::Pointer, Scalar::Pointer, Scalar::I32, Scalar::Bool];
    const COUNT: usize = Self::SCALARS.len() + 12;

    /// Appends the parameters to a function.
    pub fn add_to(writer: &mut Writer, function: usize) {
        for index in 0..Self::COUNT {
            let scalar = Self::SCALARS.get(index).copied().unwrap_or(Scalar::I32);
            let parameter = writer.register(scalar);
            writer.draft.functions[function].blocks[0].parameters.push(parameter);
        }
    }

    /// Those of a function that has them.
    pub fn of(function: &Function) -> Self {
        let own = &function.parameters()[Self::others(function).len()..];
        let geometry = [5, 8, 11, 14].map(|first| [own[first], own[first + 1], own[first + 2]]);
        Self {
            place: own[0],
            shared: own[1],
            frame: own[2],
            depth: own[3],
            is_interior: own[4],
            geometry,
        }
    }

    /// The parameters that a function had before it gained these.
    pub fn others(function: &Function) -> &[Register] {
        let all = function.parameters();
        &all[..all.len() - Self::COUNT]
    }

    /// All of them, as a call passes them.
    pub fn registers(&self) -> Vec<Register> {
        [
            &[self.place, self.shared, self.frame, self.depth, self.is_interior],
            self.geometry.as_flattened(),
        ]
        .concat()
    }

    pub fn axes(&self, geometry: Geometry) -> [Register; 3] {
        self.geometry[geometry as usize]
    }

    pub fn geometry(&self, geometry: Geometry, axis: u8) -> Register {
        self.axes(geometry)[usize::from(axis)]
    }
}

/// The thread's number within its block, with x running fastest.
pub fn thread_number(writer: &mut Writer) -> Register {
    [1, 0].into_iter().fold(writer.geometry(Geometry::Thread, 2), |outer, axis| {
        let [thread, size] =
            [Geometry::Thread, Geometry::BlockSize].map(|of| writer.geometry(of, axis));
        let before = writer.int_exact(IntOp::Mul, outer, size);
        writer.int_exact(IntOp::Add, before, thread)
    })
}
