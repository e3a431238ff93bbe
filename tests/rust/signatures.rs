//! The reader of signatures.

use treadle_jit::{parse_signature, parse_type, standard_compiler};

#[test]
fn types_read_back_as_they_are_shown() {
    let compiler = standard_compiler().unwrap();
    for text in ["float32", "int8[:]", "complex128[:, :, ::1]", "uint16[::1, :]", "bool[()]"] {
        assert_eq!(parse_type(&compiler, text).unwrap().to_string(), text);
    }
}

#[test]
fn other_spellings_mean_the_same() {
    let compiler = standard_compiler().unwrap();
    let arguments = |text| parse_signature(&compiler, text).unwrap().arguments;
    let plain = arguments("void(float32[:, ::1], UniTuple(int64, 2))");
    assert_eq!(arguments("(f4[:,::1], Tuple((i8, intp)),)"), plain);
    assert_eq!(arguments("Array(types.float32, 2, 'C'), Tuple([int64, int64])"), plain);
}

#[test]
fn any_text_is_read_or_refused() {
    let compiler = standard_compiler().unwrap();
    let pieces = [
        "void",
        "int32",
        "(",
        ")",
        "[",
        "]",
        ":",
        "::1",
        ",",
        " ",
        "UniTuple(",
        "Tuple((",
        "4096",
        "é",
        "'",
        "\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for _ in 0..5000 {
        let text: String =
            (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match parse_signature(&compiler, &text) {
            Ok(_) => read += 1,
            Err(error) => assert!(error.to_string().starts_with("error"), "{text:?}"),
        }
    }
    assert!(read > 50);
    let deep = "Optional(".repeat(100_000);
    assert!(parse_type(&compiler, &deep).unwrap_err().message.contains("nests too deep"));
}

#[test]
fn common_arguments_have_launch_shortcuts() {
    let compiler = treadle_jit::standard_compiler().unwrap();
    let signature = "void(float32[::1], int64[:, :], float64)";
    let types = treadle_jit::parse_signature(&compiler, signature).unwrap().arguments;
    for ty in types.chunks(1) {
        assert!(compiler.shortcuts(ty, ty).is_some(), "{ty:?}");
    }
}
