//! Uses the re-exported enums as a program written against release 0.1.0 may. This stops compiling
//! if one gains or loses a variant or a field, which cargo-semver-checks cannot see across crates.

use treadle_artifact::runtime::DType;
use treadle_artifact::{Order, Passing};

fn rebuilt(passing: Passing) -> Passing {
    match passing {
        Passing::None => Passing::None,
        Passing::Text(text) => Passing::Text(String::clone(&text)),
        Passing::Scalar(dtype) => Passing::Scalar(DType::clone(&dtype)),
        Passing::Array {
            dtype,
            ndim,
            order: order @ (Order::C | Order::F | Order::Any),
            align,
        } => Passing::Array { dtype, ndim: usize::clone(&ndim), order, align: u64::clone(&align) },
        Passing::Record { dtype, align } => Passing::Record { dtype, align },
        Passing::Optional(content) => Passing::Optional(Box::new(rebuilt(*content))),
        Passing::Tuple(items) => Passing::Tuple(items.into_iter().map(rebuilt).collect()),
        Passing::Struct { class, fields } => Passing::Struct { class, fields },
    }
}

#[test]
fn a_passing_can_be_matched_built_shown_and_serialised() {
    let array = Passing::Array { dtype: DType::Bool, ndim: 2, order: Order::F, align: 1 };
    let passing = Passing::Optional(array.into());
    assert_eq!(rebuilt(passing.clone()), passing);
    assert_eq!(passing.to_string(), "2-d array of bool or None");
    let text = r#"{"Optional":{"Array":{"dtype":"Bool","ndim":2,"order":"F","align":1}}}"#;
    assert_eq!(serde_json::to_string(&passing).unwrap(), text);
}
