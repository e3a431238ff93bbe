//! Constants, attributes and calls of values, each reduced to templates or to a function's body.

use std::sync::Arc;

use treadle_ir::{Constant, Deferred, Diagnostic, ErrorKind, Name, names};
use treadle_runtime::{DType, HostValue};

use super::{Operand, Term, TermKind, Typing, report};
use crate::{BoundType, ConstantType, Result, Type, keys};

impl Typing<'_> {
    pub(crate) fn constant_term(&self, constant: &Constant) -> Result<Term> {
        let host = match constant {
            Constant::Bool(value) => HostValue::Bool(*value).into(),
            Constant::Int(value) => HostValue::Int(*value).into(),
            Constant::Float(value) => HostValue::Float(*value).into(),
            Constant::Complex(real, imaginary) => HostValue::Complex(*real, *imaginary).into(),
            Constant::Foreign(foreign) if let Ok(host) = foreign.payload.clone().downcast() => host,
            Constant::Tuple(items) => return self.apply_to_constants(names::TUPLE, items),
            _ if let Some(deferred) = constant.as_deferred() => {
                return match deferred {
                    Deferred::Error(error) => Err(error.clone()),
                    Deferred::Call(function, arguments) => {
                        self.apply_to_constants(function, arguments)
                    }
                    _ => self.constant_term(&Constant::None),
                };
            }
            Constant::Symbol(name) if self.has_templates(&keys::value(name)) => {
                return self.apply(&keys::value(name), &[], &[]);
            }
            _ => {
                return Ok(Term::new(
                    Type::from(ConstantType(constant.clone())),
                    TermKind::Zero,
                    &[],
                ));
            }
        };
        let host: Arc<HostValue> = host;
        let ty = self.compiler.type_of(&host);
        let mut operand =
            Operand::from(ty.map_err(|reason| Diagnostic::new(ErrorKind::Typing, reason))?);
        operand.constant = operand.constant.or_else(|| literal(&host)).or(Some(constant.clone()));
        Ok(Term::new(operand, TermKind::Host(host), &[]))
    }

    fn apply_to_constants(&self, function: &str, arguments: &[Constant]) -> Result<Term> {
        let arguments = arguments.iter().map(|each| self.nested(|| self.constant_term(each)));
        self.apply(function, &arguments.collect::<Result<Vec<_>>>()?, &[])
    }

    fn has_templates(&self, key: &str) -> bool {
        self.compiler.registry.templates.contains_key(key)
    }

    pub(crate) fn attribute_term(&self, object: &Term, name: &str) -> Result<Term> {
        if let Some(Constant::Symbol(outer)) = object.ty().only_value() {
            let symbol = format!("{outer}.{name}");
            report::check_known(self.compiler, &symbol)?;
            return self.constant_term(&Constant::Symbol(symbol.into()));
        }
        let text = self.constant_term(&Constant::Str(name.into()))?;
        let mut rejections = vec![];
        let mut tried = Some(vec![object.clone(), text]);
        while let Some(arguments) = tried {
            for (key, count) in [(keys::attribute(name).as_str(), 1), (keys::GETATTR, 2)] {
                if let Some(term) = self.choose(key, &arguments[..count], &[], &mut rejections)? {
                    return Ok(term);
                }
            }
            tried = self.decay(&arguments)?;
        }
        let method = keys::method(name);
        if self.has_templates(&method) && !report::has_specific_reason(&rejections) {
            let callee = self.constant_term(&Constant::symbol(&method))?;
            return Ok(Self::bind(&callee, std::slice::from_ref(object)));
        }
        let missing = || format!("{} has no attribute '{name}'", object.ty());
        let headline = report::not_a_manager(name, object.ty()).unwrap_or_else(missing);
        Err(report::explain(headline, rejections))
    }

    pub(crate) fn bind(callee: &Term, arguments: &[Term]) -> Term {
        let members = [std::slice::from_ref(callee), arguments].concat();
        let ty = BoundType(members.iter().map(|member| member.ty().clone()).collect());
        Term::new(Type::from(ty), TermKind::Pack, &members)
    }

    /// Calls a value. `keywords` names the last arguments.
    pub(crate) fn call_term(
        &self,
        callee: &Term,
        arguments: &[Term],
        keywords: &[Name],
    ) -> Result<Term> {
        let whole = std::slice::from_ref(callee);
        if let Some(BoundType(types)) = callee.ty().get() {
            let member =
                |(index, ty): (usize, &Type)| Term::new(ty.clone(), TermKind::Member(index), whole);
            let all: Vec<_> =
                types.iter().enumerate().map(member).chain(arguments.to_vec()).collect();
            return self.nested(|| self.call_term(&all[0], &all[1..], keywords));
        }
        match callee.ty().only_value() {
            Some(Constant::Symbol(name)) => self.apply(name, arguments, keywords),
            Some(Constant::Function(function)) => self.call_function(function, arguments, keywords),
            _ => self.apply(keys::CALL, &[whole, arguments].concat(), keywords),
        }
    }

    /// The items of `*value`.
    pub(super) fn spread(&self, value: &Term) -> Result<Vec<Term>> {
        let length = self.apply(names::LEN, std::slice::from_ref(value), &[]).ok();
        let Some(length) = length.and_then(|length| length.operand.as_int()) else {
            let problem = format!("only a tuple can be unpacked with *, not {}", value.ty());
            return Err(Diagnostic::new(ErrorKind::Typing, problem));
        };
        let item = |index| {
            self.apply(
                names::GETITEM,
                &[value.clone(), self.constant_term(&Constant::Int(index))?],
                &[],
            )
        };
        (0..length).map(item).collect()
    }
}

/// A NumPy integer or boolean as a literal, so that it can index a tuple or decide a branch.
fn literal(host: &HostValue) -> Option<Constant> {
    let HostValue::Scalar(dtype, bytes) = host else { return None };
    let negative = matches!(dtype, DType::Int(_)) && *bytes.last()? >= 0x80;
    let value = bytes
        .iter()
        .rev()
        .fold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte));
    match dtype {
        DType::Bool => Some(Constant::Bool(value != 0)),
        DType::Int(_) | DType::UInt(_) => Some(Constant::Int(value)),
        _ => None,
    }
}
