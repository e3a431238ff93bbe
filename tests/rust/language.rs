//! What Python's own constructs become, and what is said of their misuse.

use crate::support::{check_error, check_lowering};

const SIGNATURE: &str = "void(float32[::1], int32)";

fn source(body: &str) -> String {
    format!("\ndef kernel(a, n):\n    {}", body.replace('\n', "\n    "))
}

#[test]
fn lowerings() {
    for (name, body) in [
        ("counted_loop", "for i in range(n):\n    a[i] = 0"),
        ("loop_with_a_long_step", "for i in range(n, 0, -3):\n    a[i] = 0"),
        ("enumerated_array", "for i, x in enumerate(a):\n    a[i] = -x"),
        ("constant_powers", "a[0] = a[0] ** 3 + a[1] ** float32(-1.5) + float32(2**n)"),
        ("table_of_constants", "a[0] = (2, 3, 5, 7, 11, 13, 17, 19)[n]"),
        ("pruned_branch", "a[0] = a.no_such_thing if a.ndim * 2 > len(a.shape) + 1 else n"),
    ] {
        check_lowering("language", name, SIGNATURE, &source(body));
    }
}

#[test]
fn errors() {
    for (name, body) in [
        ("shifted_float", "n = a[0] << 1"),
        ("changed_tuple", "items = 1, 2\nitems[0] = n"),
        ("too_few_targets", "x, y = 1, 2, n"),
        ("complex_to_real", "a[0] = float32(1j * n)"),
    ] {
        check_error("language", name, SIGNATURE, &source(body));
    }
}
