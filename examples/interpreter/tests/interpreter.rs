use interpreter as _;
use treadle_jit::{Backend, DeviceArray, Error, Kernel, LaunchShape};

const SOURCE: &str = "from treadle import cuda
def collatz(start, steps):
    i = cuda.grid(1)
    n = start + i
    if n <= 0:
        raise ValueError('not positive')
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps[i] += 0.5
    cuda.threadfence()

def waits(start, steps):
    cuda.syncthreads()
";

fn interpret(name: &str, start: i64, threads: u32) -> Result<Vec<f32>, Error> {
    let kernel = Kernel::from_source("collatz.py", SOURCE, name)?;
    let platform = kernel.compiler().platform("interpreter")?;
    let mut steps = DeviceArray::<f32>::zeros(&platform, &[8])?;
    kernel.launch_on(
        &platform,
        LaunchShape::linear(2, threads),
        &[start.into(), (&mut steps).into()],
    )?;
    Ok(steps.to_vec()?)
}

#[test]
fn it_agrees_with_the_current_device() -> Result<(), Error> {
    let (kernel, backend) =
        (Kernel::from_source("collatz.py", SOURCE, "collatz")?, Backend::current()?);
    let mut steps = DeviceArray::<f32>::zeros(&backend, &[8])?;
    kernel.launch(&backend, LaunchShape::linear(2, 4), &[20_i64.into(), (&mut steps).into()])?;
    assert_eq!(interpret("collatz", 20, 4)?, steps.to_vec()?);
    assert_eq!(steps.to_vec()?[7], 111.0 / 2.0);
    Ok(())
}

#[test]
fn its_errors_have_the_users_line() {
    for (name, start, threads, expected, line) in [
        ("collatz", 0, 4, "ValueError: not positive", "collatz.py:6"),
        ("collatz", 2, 5, "outside the kernel's arrays", "collatz.py:9"),
        ("waits", 1, 4, "only arithmetic", "collatz.py:13"),
    ] {
        let error = interpret(name, start, threads).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains(line), "{error}");
    }
}
