//! The functions that stand for Python syntax in [`Op::Apply`](crate::Op::Apply).
//!
//! Operators have the names of Python's `operator` module (`operator.add`, `operator.iadd`,
//! `operator.not_`, `operator.contains`) and take its arguments in its order. `a:b:c` applies
//! `slice` to three values, with `None` for those left out.
//!
//! Iterators are values: advancing one gives a new one. `for x in xs: body` is
//!
//! ```text
//! state = iter(xs)
//! while iterator.has_next(state):
//!     x = iterator.item(state)
//!     state = iterator.advance(state)
//!     body
//! ```

/// `container[index]`.
pub const GETITEM: &str = "operator.getitem";
/// `container[index] = value`.
pub const SETITEM: &str = "operator.setitem";
/// `del container[index]`.
pub const DELITEM: &str = "operator.delitem";
/// `a is b`.
pub const IS: &str = "operator.is_";
/// `a is not b`.
pub const IS_NOT: &str = "operator.is_not";
/// The truth of a branch's condition.
pub const BOOL: &str = "bool";
/// `len(x)`. A value whose length is a constant can be passed as `*x`.
pub const LEN: &str = "len";
/// `start:stop:step`.
pub const SLICE: &str = "slice";
/// `(a, b, ...)`.
pub const TUPLE: &str = "tuple.build";
/// `[a, b, ...]`.
pub const LIST: &str = "list.build";
/// A list of these items that was made outside the kernel, such as a global.
pub const CAPTURED_LIST: &str = "list.captured";
/// A dictionary that was made outside the kernel, from the tuples of its keys and of its values.
pub const CAPTURED_DICT: &str = "dict.captured";
/// `items.append(x)`, as a list comprehension does it.
pub const APPEND: &str = "method.append";
/// `generator(function, iterator)` is a generator expression. The function takes the iterator and a
/// *consumer*, which is any value, gives each item to [`FEED`], and returns the last consumer.
pub const GENERATOR: &str = "generator.make";
/// `feed(consumer, item)` is the consumer once it has taken an item.
pub const FEED: &str = "generator.feed";
/// Whether a consumer that has just been fed wants no more items.
pub const IS_SATISFIED: &str = "generator.is_satisfied";
/// `format(value, conversion, specification)` is a field of an f-string. The conversion is `None`,
/// `"s"`, `"r"` or `"a"`.
pub const FORMAT: &str = "string.format";
/// The concatenation of the parts of an f-string.
pub const JOIN: &str = "string.join";
/// What `*rest` is assigned: the items of a tuple as a list, and a slice of anything else as it is.
pub const STARRED_TARGET: &str = "list.starred_target";
/// `a += b`, where `a` may be a list but nothing else refers to it.
pub const EXTEND_UNSHARED: &str = "list.extend_unshared";
/// `a *= b`, where `a` may be a list but nothing else refers to it.
pub const REPEAT_UNSHARED: &str = "list.repeat_unshared";
/// As [`TUPLE`], but its items may be unassigned: what a function with `nonlocal` variables
/// returns.
pub const VARIABLES: &str = "tuple.variables";
/// `convert(x, class)`: `x` as the declared type of the variable that it is assigned to.
pub const CONVERT: &str = "variable.convert";
/// `unpack(x, count)` gives the items of `x` as a tuple of exactly `count`, for `a, b = x`.
pub const UNPACK: &str = "tuple.unpack";
/// The iterator at the start of an iterable.
pub const ITER: &str = "iter";
/// Whether an iterator stands on an item.
pub const HAS_NEXT: &str = "iterator.has_next";
/// The item an iterator stands on.
pub const ITEM: &str = "iterator.item";
/// The iterator one item further on.
pub const ADVANCE: &str = "iterator.advance";
/// How many items are left, of an iterator whose type changes as it advances. If this gives a
/// constant, inference unrolls the loop.
pub const UNROLLED_LENGTH: &str = "iterator.unrolled_length";
/// A value that a branch has shown not to be `None`.
pub const PRESENT: &str = "optional.present";
/// `raise x`, for an exception or its class. The block then ends as unreachable.
pub const RAISE: &str = "raise";
/// The method that `with` calls first. It takes no arguments, and `as` binds its result.
pub const ENTER: &str = "__enter__";
/// The method that `with` calls last, with three `None`s.
pub const EXIT: &str = "__exit__";
/// The symbol that an inner function gets for an argument that is left out, where its default is
/// computed at run time.
pub const OMITTED: &str = "omitted";
/// The symbol that says whether `assert` statements run.
pub const DEBUG: &str = "__debug__";

/// A name as text shows it. A host makes a name unique with a serial number, as in `scale#2`, which
/// depends on what it has defined before and so is left out.
pub fn without_serial(name: &str) -> &str {
    match name.rsplit_once('#') {
        Some((plain, serial)) if serial.parse::<u64>().is_ok() => plain,
        _ => name,
    }
}
