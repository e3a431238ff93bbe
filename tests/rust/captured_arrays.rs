//! Which of the device arrays that a kernel captures it is known to write.

use treadle_jit::core::host_constant;
use treadle_jit::core::runtime::{Access, CapturedArray};
use treadle_jit::{Backend, DeviceArray, HostValue, parse_signature};

use crate::support::extended;

/// The captured arrays that some statements may write, with `?` after each that is not certain.
fn written(body: &str) -> String {
    let backend = Backend::cpu();
    let mut arrays = [4, 5].map(|length| DeviceArray::<i64>::zeros(&backend, &[length]).unwrap());
    let kernel =
        extended(&format!("\ndef kernel(x):\n    a, b = cuda.a, cuda.b\n    {body}"), |r| {
            for (name, array) in ["cuda.a", "cuda.b"].into_iter().zip(&mut arrays) {
                r.constant(name, host_constant(HostValue::from(array)));
            }
        });
    let types = parse_signature(kernel.compiler(), "void(int64[::1])").unwrap().arguments;
    let variant = kernel.overload(&backend, &types).unwrap().latest();
    let describe = |captured: &CapturedArray| {
        let name = if captured.array.shape[0] == 4 { "a" } else { "b" };
        [name, if captured.access == Access::Unknown { "?" } else { "" }].concat()
    };
    CapturedArray::among(&variant.draft.owners).map(describe).collect()
}

#[test]
fn only_those_that_may_be_written_are_recorded() {
    assert_eq!(written("x[0] = a[0] + b[x[1]]"), "");
    assert_eq!(written("a[-1] = b[0]"), "a");
    assert_eq!(written("b[::-1][x[0]] = a[0]"), "b");
    assert_eq!(written("cuda.atomic.add(b, x[0], a[0])"), "b");
    assert_eq!(written("(a if x[0] else b)[0] = 1"), "ab");
    assert_eq!(written("cuda.carray(x[0], 1, int64)[0] = a[0] + b[0]"), "a?b?");
}
