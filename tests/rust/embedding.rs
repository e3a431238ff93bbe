//! Compiling and launching from Rust, with no Python interpreter. These run on the current device.

use treadle_jit::{Backend, DeviceArray, Error, Kernel, LaunchShape, random};

const SOURCE: &str = "
from treadle import cuda

def reverse_blocks(scale, x):
    stage = cuda.shared.array(cuda.blockDim.x, x.dtype)
    stage[cuda.threadIdx.x] = scale * x[cuda.grid(1)]
    cuda.syncthreads()
    if scale < 0:
        raise ValueError('negative scale')
    x[cuda.grid(1)] = stage[-1 - cuda.threadIdx.x]
";

fn reverse_blocks() -> (Backend, Kernel) {
    (
        Backend::current().unwrap(),
        Kernel::from_source("reverse.py", SOURCE, "reverse_blocks").unwrap(),
    )
}

#[test]
fn a_kernel_runs_on_buffers() {
    let (backend, kernel) = reverse_blocks();
    let mut x = DeviceArray::from_slice(&backend, &[1_i32, 2, 3, 4, 5, 6]).unwrap();
    kernel.launch(&backend, LaunchShape::linear(2, 3), &[10_i32.into(), (&mut x).into()]).unwrap();
    assert_eq!(x.to_vec().unwrap(), [30, 20, 10, 60, 50, 40]);
}

#[test]
fn an_exception_carries_its_line() {
    let (backend, kernel) = reverse_blocks();
    let mut x = DeviceArray::from_slice(&backend, &[1.0_f64]).unwrap();
    let launched =
        kernel.launch(&backend, LaunchShape::linear(1, 1), &[(-1.0_f64).into(), (&mut x).into()]);
    let error = launched.and_then(|()| x.to_vec().map_err(Error::from)).unwrap_err().to_string();
    assert!(
        error.starts_with("ValueError: negative scale") && error.contains("reverse.py:9"),
        "{error}"
    );
}

#[test]
fn block_shapes_make_a_bounded_number_of_variants() {
    let (backend, kernel) = reverse_blocks();
    for threads in 1..=12 {
        let items: Vec<i64> = (0..threads).collect();
        let mut x = DeviceArray::from_slice(&backend, &items).unwrap();
        kernel
            .launch(
                &backend,
                LaunchShape::linear(1, threads as u32),
                &[1_i64.into(), (&mut x).into()],
            )
            .unwrap();
        assert!(x.to_vec().unwrap().into_iter().eq(items.into_iter().rev()));
    }
    assert_eq!(kernel.overloads()[0].variants().len(), 5);
}

#[test]
fn a_kernel_draws_random_numbers_from_states_made_in_rust() {
    let source = "
from treadle import cuda
from treadle.cuda.random import xoroshiro128p_jump, xoroshiro128p_next

def draw(states, out):
    if cuda.grid(1) == 0:
        xoroshiro128p_jump(states, 0)
    out[cuda.grid(1)] = xoroshiro128p_next(states, cuda.grid(1))
";
    let backend = Backend::current().unwrap();
    let seeded: Vec<_> = random::states(7, 3).take(2).collect();
    let mut states = DeviceArray::from_slice(&backend, &seeded).unwrap();
    let mut out = DeviceArray::<u64>::zeros(&backend, &[2]).unwrap();
    let kernel = Kernel::from_source("draw.py", source, "draw").unwrap();
    kernel
        .launch(&backend, LaunchShape::linear(1, 2), &[(&mut states).into(), (&mut out).into()])
        .unwrap();
    let [low, high] = seeded[1].words();
    assert_eq!(out.to_vec().unwrap(), [low.wrapping_add(high); 2]);
}

#[test]
fn only_a_mutable_borrow_lets_a_kernel_write() {
    let (backend, kernel) = reverse_blocks();
    let x = DeviceArray::from_slice(&backend, &[1_i32]).unwrap();
    let launched = kernel.launch(&backend, LaunchShape::linear(1, 1), &[2.into(), (&x).into()]);
    assert!(launched.unwrap_err().to_string().contains("'x' of reverse_blocks is a read-only"));
}

#[test]
fn the_host_never_sees_half_of_a_launch_on_another_thread() {
    let source = "def add(x, y):\n    for i in range(x.size):\n        x[i] = y[i] + 1";
    let (backend, kernel) = (Backend::cpu(), Kernel::from_source("add.py", source, "add").unwrap());
    let mut x = DeviceArray::<i64>::zeros(&backend, &[1 << 14]).unwrap();
    let values = [(&mut x).into(), (&x).into()];
    let launch = || kernel.launch(&backend, LaunchShape::linear(1, 1), &values).unwrap();
    launch();
    std::thread::scope(|scope| {
        let launcher = scope.spawn(|| (1..200).for_each(|_| launch()));
        while !launcher.is_finished() {
            let seen = x.to_vec().unwrap();
            assert!(seen.iter().all(|&item| item == seen[0]));
        }
    });
    assert_eq!(x.to_vec().unwrap()[0], 200);
}

#[test]
#[allow(deprecated)]
fn clones_of_a_buffer_share_writable_memory() {
    let (backend, kernel) = reverse_blocks();
    let x = treadle_jit::DeviceBuffer::<i32>::zeros(&backend, &[2]).unwrap();
    x.clone().write(&[1, 2]).unwrap();
    kernel.launch(&backend, LaunchShape::linear(1, 2), &[3.into(), (&x).into()]).unwrap();
    assert_eq!(x.to_vec().unwrap(), [6, 3]);
}
