//! Unboxing through a description.

use treadle_runtime::passing::{Casting, Passing};
use treadle_runtime::{Arguments, DType, Field, HostValue, Scalar};

fn words(dtype: &DType, value: impl Into<HostValue>, casting: Casting) -> Option<Vec<u64>> {
    let (passing, mut out) = (Passing::Scalar(dtype.clone()), Arguments::default());
    passing.unbox(&value.into(), casting, &mut out).ok()?;
    assert_eq!(out.words.len(), passing.scalars().len());
    Some(out.words.to_vec())
}

#[test]
fn only_unsafe_casting_wraps_truncates_and_cuts() {
    let cases: [(_, HostValue, _); 6] = [
        (DType::Int(1), 255_i64.into(), vec![255]),
        (DType::UInt(2), (-1_i8).into(), vec![0xFFFF]),
        (DType::Int(4), 2.9.into(), vec![2]),
        (DType::Bool, 7_u8.into(), vec![1]),
        (DType::Bool, 0.5.into(), vec![1]),
        (DType::Unicode(2), "abc".into(), vec![97, 98]),
    ];
    for (dtype, value, expected) in cases {
        assert_eq!(words(&dtype, value.clone(), Casting::SameKind), None, "{value:?}");
        assert_eq!(words(&dtype, value, Casting::Unsafe), Some(expected));
    }
}

#[test]
fn no_casting_loses_high_bits_or_an_imaginary_part() {
    for casting in [Casting::SameKind, Casting::Unsafe] {
        for value in [256_i64.into(), (-129).into(), f64::NAN.into(), 1e30.into()] {
            assert_eq!(words(&DType::Int(1), HostValue::clone(&value), casting), None);
        }
        assert_eq!(words(&DType::Float(8), HostValue::Complex(1.0, 0.0), casting), None);
        // It is just past halfway between two singles, and exactly halfway once it is a double.
        let integer = (1_i64 << 60) + (1 << 36) + 1;
        let single = (integer as f32).to_bits().into();
        assert_eq!(words(&DType::Float(4), integer, casting), Some(vec![single]));
    }
}

#[test]
fn a_structured_element_is_converted_field_by_field() {
    let record = |first: &str, element: DType| {
        let (pair, size) = (DType::Subarray(element.clone().into(), [2].into()), element.size());
        let field = |name: &str, dtype, offset| Field { name: name.into(), dtype, offset };
        let fields = [field(first, DType::Bool, 0), field("pair", pair, size)].into();
        DType::Record { fields, size: 3 * size, aligned: true, class: None }
    };
    let wanted = record("flag", DType::Int(2));
    assert_eq!(Passing::Scalar(wanted.clone()).scalars(), [Scalar::Bool, Scalar::I16, Scalar::I16]);
    let given = |first| HostValue::Scalar(record(first, DType::Int(1)), [1, 5, 255][..].into());
    assert_eq!(words(&wanted, given("flag"), Casting::SameKind), Some(vec![1, 5, 0xFFFF]));
    assert_eq!(words(&wanted, given("other"), Casting::SameKind), None);
    assert_eq!(words(&wanted, (false, (1, 2)), Casting::SameKind), Some(vec![0, 1, 2]));
    assert_eq!(words(&wanted, (false, (1, 2, 3)), Casting::SameKind), None);
}
