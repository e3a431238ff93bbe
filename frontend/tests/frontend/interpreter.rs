//! Runs IR on integers and tuples, to compare what it does with what CPython did.

use std::fmt;

use treadle_ir::{Constant, Function, Name, Op, ParameterKind, Passing, Terminator, names};

#[derive(Clone, Debug, PartialEq)]
enum Object {
    Constant(Constant),
    Tuple(Vec<Object>),
    Bound(Box<Object>, Vec<Object>),
}

/// The result of running something, or the exception that it raised.
type Outcome = Result<Object, Object>;

impl From<Constant> for Object {
    fn from(constant: Constant) -> Self {
        match constant {
            Constant::Tuple(items) => Self::Tuple(items.iter().cloned().map(Self::from).collect()),
            other => Self::Constant(other),
        }
    }
}

impl Object {
    fn int(&self) -> Option<i128> {
        if let Self::Constant(constant) = self { constant.as_int() } else { None }
    }

    fn items(&self) -> &[Object] {
        if let Self::Tuple(items) = self { items } else { panic!("{self} is not a tuple") }
    }

    fn is_true(&self) -> bool {
        self.int().unwrap() != 0
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(Constant::Str(text) | Constant::Symbol(text)) => f.write_str(text),
            Self::Constant(constant) => constant.fmt(f),
            Self::Tuple(items) | Self::Bound(_, items) => {
                write!(f, "({})", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

/// What a call traces and stores, and then what it returns or raises.
pub fn events(function: &Function, arguments: &[i128], debug: bool) -> String {
    let mut interpreter = Interpreter { debug, events: vec![] };
    let arguments = arguments.iter().map(|&value| Constant::Int(value).into()).collect();
    let (Ok(last) | Err(last)) = interpreter.run(function, arguments);
    interpreter.trace(last);
    interpreter.events.join(" ")
}

struct Interpreter {
    debug: bool,
    events: Vec<String>,
}

impl Interpreter {
    fn trace(&mut self, object: Object) -> Object {
        self.events.push(object.to_string());
        object
    }

    fn run(&mut self, function: &Function, mut passed: Vec<Object>) -> Outcome {
        let mut values = vec![Object::from(Constant::Undefined); function.value_count()];
        let mut block = &function.blocks[0];
        loop {
            for (parameter, object) in block.parameters.iter().zip(passed) {
                values[parameter.index()] = object;
            }
            for instruction in &block.instructions {
                let operands = instruction.op.operands().into_iter();
                let operands = operands.map(|value| values[value.index()].clone()).collect();
                values[instruction.result.index()] = self.op(&instruction.op, operands)?;
            }
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch(on, edges) => &edges[usize::from(!values[on.index()].is_true())],
                Terminator::Return(value) => return Ok(values[value.index()].clone()),
                Terminator::Unreachable => panic!("control reached an unreachable block"),
            };
            passed = edge.arguments.iter().map(|value| values[value.index()].clone()).collect();
            block = &function.blocks[edge.target.index()];
        }
    }

    fn op(&mut self, op: &Op, mut operands: Vec<Object>) -> Outcome {
        Ok(match op {
            Op::Constant(Constant::Symbol(name)) if &**name == names::DEBUG => {
                Constant::Bool(self.debug).into()
            }
            Op::Constant(constant) => constant.clone().into(),
            Op::Apply(name, _) => self.apply(name, &operands)?,
            Op::Bind(..) => Object::Bound(Box::new(operands.remove(0)), operands),
            Op::Attribute(_, name) if [names::ENTER, names::EXIT].contains(&&**name) => {
                Object::Bound(Box::new(Constant::symbol(name).into()), operands)
            }
            Op::Attribute(..) => Constant::Int(1).into(),
            Op::SetAttribute(_, name, _) => {
                operands[0] = Constant::Str(name.clone()).into();
                self.trace(Object::Tuple(operands))
            }
            Op::Call(_, arguments) => {
                let (callee, mut positional, mut keywords) = (operands.remove(0), vec![], vec![]);
                for (argument, object) in arguments.iter().zip(operands) {
                    match &argument.passing {
                        Passing::Positional => positional.push(object),
                        Passing::Unpacked => positional.extend_from_slice(object.items()),
                        Passing::Keyword(name) => keywords.push((name.clone(), object)),
                    }
                }
                self.call(callee, positional, &keywords)?
            }
        })
    }

    fn call(&mut self, callee: Object, given: Vec<Object>, keywords: &[(Name, Object)]) -> Outcome {
        let function = match callee {
            Object::Bound(inner, bound) => {
                return self.call(*inner, [bound, given].concat(), keywords);
            }
            Object::Constant(Constant::Symbol(name)) => return self.apply(&name, &given),
            Object::Constant(Constant::Function(function)) => function.0.ir().unwrap(),
            other => panic!("{other} is not callable"),
        };
        let mut given = given.into_iter();
        let arguments = function.parameters.iter().map(|parameter| {
            let positional = match parameter.kind {
                ParameterKind::Variadic => Some(Object::Tuple(given.by_ref().collect())),
                ParameterKind::KeywordOnly => None,
                _ => given.next(),
            };
            let keyword = keywords.iter().find(|e| e.0 == parameter.name).map(|e| e.1.clone());
            positional.or(keyword).or(parameter.default.clone().map(Object::from)).unwrap()
        });
        self.run(&function, arguments.collect())
    }

    fn apply(&mut self, name: &str, operands: &[Object]) -> Outcome {
        let (int, truth) = (|v| Constant::Int(v).into(), |v| Constant::Bool(v).into());
        Ok(match (name, operands) {
            ("trace", [object]) => self.trace(object.clone()),
            (names::ENTER | names::EXIT, [manager, ..]) => {
                self.trace(Object::Tuple([&[Constant::symbol(name).into()], operands].concat()));
                manager.clone()
            }
            ("range", [stop]) => Object::Tuple((0..stop.int().unwrap()).map(int).collect()),
            ("ValueError" | "AssertionError", _) => {
                Object::Tuple([&[Constant::symbol(name).into()], operands].concat())
            }
            (names::RAISE, [exception @ Object::Tuple(_)]) => return Err(exception.clone()),
            (names::RAISE, [class]) => return Err(Object::Tuple(vec![class.clone()])),
            (names::TUPLE | names::VARIABLES | names::LIST | names::SLICE, _) => {
                Object::Tuple(operands.to_vec())
            }
            (names::UNPACK, [tuple, count]) => {
                assert_eq!(count.int(), Some(tuple.items().len() as i128));
                tuple.clone()
            }
            (names::ITER, [tuple]) => tuple.clone(),
            (names::HAS_NEXT, [rest]) => truth(!rest.items().is_empty()),
            (names::ITEM, [rest]) => rest.items()[0].clone(),
            (names::ADVANCE, [rest]) => Object::Tuple(rest.items()[1..].to_vec()),
            (names::PRESENT | names::STARRED_TARGET | "manager" | "operator.pos", [object]) => {
                object.clone()
            }
            (names::BOOL, [object]) => truth(object.is_true()),
            (names::IS, [a, b]) => truth(a == b),
            (names::IS_NOT, [a, b]) => truth(a != b),
            (names::GETITEM, [Object::Tuple(items), index]) => subscript(items, index),
            (names::GETITEM, _) => int(1),
            (names::SETITEM, [_, stored @ ..]) => self.trace(Object::Tuple(stored.to_vec())),
            ("operator.not_", [object]) => truth(!object.is_true()),
            ("operator.neg", [object]) => int(-object.int().unwrap()),
            ("operator.invert", [object]) => int(!object.int().unwrap()),
            ("operator.contains", [tuple, item]) => truth(tuple.items().contains(item)),
            ("operator.add", [Object::Tuple(a), b]) => Object::Tuple([a, b.items()].concat()),
            (_, [a, b]) => arithmetic(name, a.int().unwrap(), b.int().unwrap()).into(),
            _ => panic!("unknown function {name}"),
        })
    }
}

fn subscript(items: &[Object], index: &Object) -> Object {
    let wrap = |at: i128| (if at < 0 { at + items.len() as i128 } else { at }) as usize;
    let Object::Tuple(slice) = index else { return items[wrap(index.int().unwrap())].clone() };
    let (start, stop) = (slice[0].int().map_or(0, wrap), slice[1].int().map_or(items.len(), wrap));
    Object::Tuple(items[start..stop].to_vec())
}

/// An operator on integers. Divisors are positive.
fn arithmetic(name: &str, a: i128, b: i128) -> Constant {
    use Constant::{Bool, Int};
    match name.trim_start_matches("operator.").trim_start_matches('i').trim_end_matches('_') {
        "add" => Int(a + b),
        "sub" => Int(a - b),
        "mul" => Int(a * b),
        "floordiv" => Int(a.div_euclid(b)),
        "mod" => Int(a.rem_euclid(b)),
        "pow" => Int(a.pow(b as u32)),
        "lshift" => Int(a << b),
        "rshift" => Int(a >> b),
        "and" => Int(a & b),
        "or" => Int(a | b),
        "xor" => Int(a ^ b),
        "eq" => Bool(a == b),
        "ne" => Bool(a != b),
        "lt" => Bool(a < b),
        "le" => Bool(a <= b),
        "gt" => Bool(a > b),
        "ge" => Bool(a >= b),
        _ => panic!("unknown operator {name}"),
    }
}
