//! Asks the templates of a function, and picks the one whose conversions are cheapest.

use std::sync::Arc;

use treadle_ir::{Constant, Diagnostic, ErrorKind, Name};

use super::report::{self, Rejected};
use super::template::Action;
use super::{Cost, Operation, Query, Rejection, Signature, Term, TermKind, Typing};
use crate::registry::{Keywords, Template};
use crate::{Result, reject};

impl Typing<'_> {
    /// Calls the function with a dotted name. `keywords` names the last arguments.
    pub(crate) fn apply(
        &self,
        function: &str,
        arguments: &[Term],
        keywords: &[Name],
    ) -> Result<Term> {
        let mut rejections = vec![];
        let mut tried = arguments.to_vec();
        loop {
            if let Some(term) = self.choose(function, &tried, keywords, &mut rejections)? {
                return Ok(term);
            }
            match self.decay(&tried)? {
                Some(plainer) => tried = plainer,
                None => {
                    return Err(report::no_match(
                        self.compiler,
                        function,
                        arguments,
                        keywords,
                        &rejections,
                    ));
                }
            }
        }
    }

    /// The arguments with each that can decay converted, unless none can.
    pub(super) fn decay(&self, arguments: &[Term]) -> Result<Option<Vec<Term>>> {
        let plainer = |term: &Term| term.ty().decays_to().filter(|plain| plain != term.ty());
        if !arguments.iter().any(|term| plainer(term).is_some()) {
            return Ok(None);
        }
        let convert =
            |term| plainer(term).map_or(Ok(term.clone()), |ty| self.convert_term(term, &ty));
        arguments.iter().map(convert).collect::<Result<_>>().map(Some)
    }

    /// The call as the best template types it. The others' reasons are added to `rejections`.
    pub(super) fn choose(
        &self,
        function: &str,
        arguments: &[Term],
        keywords: &[Name],
        rejections: &mut Vec<Rejected>,
    ) -> Result<Option<Term>> {
        let chosen = self.choose_among(|_| true, function, arguments, keywords, rejections)?;
        Ok(chosen.map(|(_, term)| term))
    }

    /// As [`choose`](Self::choose), among the templates of some extensions, with the one that wins.
    ///
    /// An extension's fault ends typing, unless the winner overrides that extension.
    pub(super) fn choose_among(
        &self,
        is_candidate: impl Fn(&Name) -> bool,
        function: &str,
        arguments: &[Term],
        keywords: &[Name],
        rejections: &mut Vec<Rejected>,
    ) -> Result<Option<(Name, Term)>> {
        let registry = &self.compiler.registry;
        let templates = registry.templates.get(function).into_iter().flatten();
        let templates = templates.filter(|template| is_candidate(&template.entry.extension));
        let can_lose = |own: &Template| {
            let mut others = templates.clone().map(|other| &other.entry.extension);
            others.any(|other| registry.beats(other, &own.entry.extension))
        };
        let mut faults = vec![];
        let mut note = |template: &Template, rejection| match rejection {
            Rejection::Error(error) if error.kind == ErrorKind::Extension && can_lose(template) => {
                faults.push((template.entry.extension.clone(), error));
                Ok(())
            }
            Rejection::Error(error) if report::is_fatal(&error) => Err(error),
            reason => {
                rejections.retain(|earlier| earlier.operation != template.operation);
                let (operation, extension) =
                    (template.operation.clone(), template.entry.extension.clone());
                rejections.push(Rejected { operation, extension, reason });
                Ok(())
            }
        };
        let mut offers = vec![];
        for template in templates.clone() {
            let offer = self.offer(template, function, arguments, keywords);
            match self.fault.take().map_or(offer, |fault| Err(fault.into())) {
                Ok(offer) => offers.push(offer),
                Err(rejection) => note(template, rejection)?,
            }
        }
        // A body is typed only when its offer is among the best, and if it fails the next are tried.
        offers.sort_by_key(|offer| offer.rank);
        let mut winner = None;
        for equals in offers.chunk_by_mut(|a, b| a.rank == b.rank) {
            if equals.len() > 1 {
                equals.sort_by_cached_key(|offer| can_lose(offer.template));
            }
            let mut accepted: Vec<(&Name, Term)> = vec![];
            for offer in &*equals {
                let extension = &offer.template.entry.extension;
                let settles = |earlier| earlier == extension || registry.beats(earlier, extension);
                if accepted.iter().any(|(earlier, _)| settles(*earlier)) {
                    continue;
                }
                match self.nested(|| self.carry_out(offer, function)) {
                    Ok(term) => accepted.push((extension, term)),
                    Err(error) => note(offer.template, Rejection::Error(error))?,
                }
            }
            let what = || report::describe_call(function, arguments, keywords);
            if let Some(index) = registry.break_tie(accepted.iter().map(|a| a.0), what)? {
                let (extension, term) = accepted.swap_remove(index);
                winner = Some((extension.clone(), term));
                break;
            }
        }
        let has_lost = |loser: &Name| winner.iter().any(|(name, _)| registry.beats(name, loser));
        match faults.into_iter().find(|(extension, _)| !has_lost(extension)) {
            Some((_, fault)) => Err(fault),
            None => Ok(winner),
        }
    }

    fn offer<'t>(
        &self,
        template: &'t Template,
        function: &str,
        arguments: &[Term],
        keywords: &'t [Name],
    ) -> Result<Offer<'t>, Rejection> {
        let (arguments, keywords) = match (&template.keywords, keywords) {
            (Keywords::None, [first, ..]) => reject!("{} '{first}'", report::NO_KEYWORD),
            (Keywords::Named(names), _) => (self.by_position(names, arguments, keywords)?, &[][..]),
            _ => (arguments.to_vec(), keywords),
        };
        let operands: Vec<_> = arguments.iter().map(|term| term.operand.clone()).collect();
        let query = Query { typing: self, function, arguments: &operands, keywords };
        let signature = self.nested(|| template.entry.run(|typing| typing(&query)))??;
        if signature.parameters.len() > arguments.len() {
            return Err(Rejection::Arity(signature.parameters.len(), arguments.len()));
        }
        let conversions = arguments.iter().zip(&signature.parameters).map(|(term, to)| {
            self.conversion(term.ty(), to)
                .ok_or_else(|| format!("cannot convert {} to {to}", term.ty()))
        });
        let rank = (signature.fallback, conversions.collect::<Result<Cost, _>>()?);
        Ok(Offer { template, signature, arguments, keywords, rank })
    }

    /// Puts keyword arguments in their places, and `None` in those left empty.
    fn by_position(
        &self,
        names: &[Name],
        arguments: &[Term],
        keywords: &[Name],
    ) -> Result<Vec<Term>, Rejection> {
        let (positional, named) = arguments.split_at(arguments.len() - keywords.len());
        if positional.len() > names.len() {
            reject!("takes at most {} arguments, not {}", names.len(), positional.len());
        }
        let mut places: Vec<_> = (0..names.len()).map(|index| positional.get(index)).collect();
        for (keyword, term) in keywords.iter().zip(named) {
            let Some(index) = names.iter().position(|name| name == keyword) else {
                reject!("{} '{keyword}'; it has {}", report::NO_KEYWORD, names.join(", "));
            };
            if places[index].replace(term).is_some() {
                reject!("got two values for '{keyword}'");
            }
        }
        let none = self.constant_term(&Constant::None)?;
        Ok(places.into_iter().map(|place| place.unwrap_or(&none).clone()).collect())
    }

    fn carry_out(&self, offer: &Offer<'_>, function: &str) -> Result<Term> {
        let Offer { template, signature, keywords, .. } = offer;
        let extension = &template.entry.extension;
        let mut arguments = offer.arguments.clone();
        for (term, ty) in arguments.iter_mut().zip(&signature.parameters) {
            *term = self.convert_term(term, ty)?;
        }
        let pick = |arguments: &[Term], index: usize| {
            let problem =
                || format!("the extension '{extension}' asks for argument {index} of {function}");
            arguments
                .get(index)
                .cloned()
                .ok_or_else(|| Diagnostic::new(ErrorKind::Extension, problem()))
        };
        if let Some(selection) = &signature.selection {
            let indices =
                selection.iter().copied().chain(arguments.len() - keywords.len()..arguments.len());
            arguments = indices.map(|index| pick(&arguments, index)).collect::<Result<_>>()?;
        }
        let mut term = match &signature.action {
            Action::Lower(name) => {
                let operation = Operation {
                    name: name.as_ref().unwrap_or(&template.operation).clone(),
                    extension: extension.clone(),
                    function: function.into(),
                    keywords: keywords.to_vec(),
                    data: signature.data.clone(),
                };
                let result = signature.result.clone().unwrap_or_else(crate::Type::none);
                Term::new(result, TermKind::Operation(Arc::new(operation)), &arguments)
            }
            Action::Constant(constant) => self.constant_term(constant)?,
            Action::Argument(index) => pick(&arguments, *index)?,
            Action::Forward(callee) => {
                self.call_term(&self.constant_term(callee)?, &arguments, keywords)?
            }
            Action::Bind(callee) => Self::bind(&self.constant_term(callee)?, &arguments),
        };
        if let Some(result) = &signature.result {
            term = self.convert_term(&term, result)?;
        }
        term.operand.constant = signature.known.clone().or(term.operand.constant);
        Ok(term)
    }
}

/// A template that accepts a call.
struct Offer<'t> {
    template: &'t Template,
    signature: Signature,
    arguments: Vec<Term>,
    keywords: &'t [Name],
    rank: (bool, Cost),
}
