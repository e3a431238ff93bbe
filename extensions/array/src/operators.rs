//! The ufunc that each operator stands for on arrays, as pairs of their names.

/// The operators with an in-place form.
pub const ARITHMETIC: [(&str, &str); 12] = [
    ("operator.add", "numpy.add"),
    ("operator.sub", "numpy.subtract"),
    ("operator.mul", "numpy.multiply"),
    ("operator.truediv", "numpy.divide"),
    ("operator.floordiv", "numpy.floor_divide"),
    ("operator.mod", "numpy.remainder"),
    ("operator.pow", "numpy.power"),
    ("operator.lshift", "numpy.left_shift"),
    ("operator.rshift", "numpy.right_shift"),
    ("operator.and_", "numpy.bitwise_and"),
    ("operator.or_", "numpy.bitwise_or"),
    ("operator.xor", "numpy.bitwise_xor"),
];

const OTHERS: [(&str, &str); 10] = [
    ("operator.neg", "numpy.negative"),
    ("operator.pos", "numpy.positive"),
    ("operator.invert", "numpy.invert"),
    ("abs", "numpy.absolute"),
    ("operator.eq", "numpy.equal"),
    ("operator.ne", "numpy.not_equal"),
    ("operator.lt", "numpy.less"),
    ("operator.le", "numpy.less_equal"),
    ("operator.gt", "numpy.greater"),
    ("operator.ge", "numpy.greater_equal"),
];

/// [`ARITHMETIC`], then the unary operators and the comparisons.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    ARITHMETIC.into_iter().chain(OTHERS)
}
