//! Emits a draft's globals, declarations and functions.

use std::collections::BTreeMap;

use melior::Context;
use melior::dialect::llvm;
use melior::ir::attribute::{
    ArrayAttribute, DenseElementsAttribute, DictionaryAttribute, TypeAttribute,
};
use melior::ir::operation::OperationBuilder;
use melior::ir::r#type::{FunctionType, RankedTensorType};
use melior::ir::{Block, BlockLike, Location, Module, Operation, Region, RegionLike};
use treadle_ir::{Diagnostic, ErrorKind};
use treadle_runtime::Scalar;

use super::attributes::{Factory, Named};
use super::prototypes::Prototypes;
use super::{Flavor, ops};
use crate::Result;
use crate::draft::{Draft, Effects, Global, GlobalContents, Op, OpKind, Register};

/// What every part of a module is emitted with.
pub(super) struct Emitter<'c> {
    pub make: Factory<'c>,
    pub draft: &'c Draft,
    pub flavor: Flavor,
    /// One for each origin.
    pub locations: Vec<Location<'c>>,
    /// Whether it has only the LLVM and NVVM dialects.
    pub is_lowered: bool,
    pub prototypes: Prototypes<'c>,
}

pub(super) fn emit<'c>(
    context: &'c Context,
    draft: &'c Draft,
    flavor: Flavor,
    is_lowered: bool,
) -> Result<Module<'c>> {
    if flavor.is_gpu() {
        context.get_or_load_dialect("gpu");
        context.get_or_load_dialect("nvvm");
    }
    let locations = draft.origins.iter().enumerate().map(|(index, origin)| {
        let (path, start) = (origin.span.file.path(), origin.span.start);
        let place = Location::new(context, path, start.line as usize, start.column as usize + 1);
        Location::name(context, &index.to_string(), place)
    });
    let (locations, prototypes) =
        (locations.collect(), Prototypes::new(context, draft, is_lowered));
    let emitter =
        Emitter { make: Factory(context), draft, flavor, locations, is_lowered, prototypes };
    let backend = |problem: String| Diagnostic::new(ErrorKind::Backend, problem);

    let mut items = vec![];
    let mut globals = BTreeMap::new();
    let mut externals = BTreeMap::new();
    for op in draft.ops() {
        match &op.kind {
            OpKind::Address(index) => drop(globals.insert(*index, &draft.globals[*index])),
            OpKind::External(symbol, _) => drop(externals.entry(symbol).or_insert(op)),
            _ => {}
        }
    }
    for (index, global) in globals {
        items.push(emitter.global(index, global).map_err(backend)?);
    }
    for (symbol, call) in externals {
        items.push(emitter.declaration(symbol, call).map_err(backend)?);
    }
    for index in 0..draft.functions.len() {
        let body = ops::emit_body(&emitter, index)?;
        items.push(emitter.function(index, body).map_err(backend)?);
    }
    if flavor.is_gpu() {
        let (region, block) = (Region::new(), Block::new(&[]));
        for item in items.drain(..) {
            block.append_operation(item);
        }
        region.append_block(block);
        let name = emitter.make.named([("sym_name", emitter.make.string("kernels"))]);
        items.push(emitter.symbol("gpu.module", &name, region).map_err(backend)?);
    }
    let module = Module::new(emitter.home());
    for item in items {
        module.body().append_operation(item);
    }
    Ok(module)
}

impl<'c> Emitter<'c> {
    /// The location of the kernel's `def`.
    pub fn home(&self) -> Location<'c> {
        self.locations.first().copied().unwrap_or_else(|| Location::unknown(self.make.0))
    }

    /// The position of a global among those that a GPU's driver looks up by name.
    fn watched_number(&self, index: usize) -> Option<usize> {
        let number = self.draft.watched_globals().position(|global| global == index);
        number.filter(|_| self.flavor == Flavor::Gpu)
    }

    pub fn global_name(&self, index: usize) -> String {
        if let Some(number) = self.watched_number(index) {
            return treadle_runtime::watched_symbol(number);
        }
        let kind = match self.draft.globals[index].contents {
            GlobalContents::Constant(_) => "constant",
            GlobalContents::Shared(_) => "shared",
            GlobalContents::DynamicShared => "dynamic_shared",
        };
        format!("__{kind}{index}")
    }

    pub fn address_space(&self, index: usize) -> u32 {
        match self.draft.globals[index].contents {
            _ if self.flavor == Flavor::Host => 0,
            _ if self.watched_number(index).is_some() => 1,
            GlobalContents::Constant(_) if self.draft.constant_bank.contains(&index) => 4,
            GlobalContents::Constant(_) => 1,
            GlobalContents::Shared(_) | GlobalContents::DynamicShared => 3,
        }
    }

    fn symbol(
        &self,
        op: &str,
        named: &Named<'c>,
        body: Region<'c>,
    ) -> Result<Operation<'c>, String> {
        let builder = OperationBuilder::new(op, self.home()).add_attributes(named);
        builder.add_regions([body]).build().map_err(|error| error.to_string())
    }

    /// Dynamic shared memory is an external array of no bytes: `gpu.dynamic_shared_memory` would
    /// overlap the static arrays.
    fn global(&self, index: usize, global: &Global) -> Result<Operation<'c>, String> {
        let make = self.make;
        let (bytes, is_external) = match &global.contents {
            GlobalContents::Constant(data) => {
                (data.len().max(1) as u64, self.watched_number(index).is_some())
            }
            GlobalContents::Shared(bytes) => ((*bytes).max(1), false),
            GlobalContents::DynamicShared => (0, true),
        };
        let linkage =
            if is_external { "#llvm.linkage<external>" } else { "#llvm.linkage<internal>" };
        let mut named = make.named([
            ("sym_name", make.string(&self.global_name(index))),
            ("global_type", make.bytes(bytes)?),
            ("linkage", make.parse(linkage)?),
            ("addr_space", make.int(Scalar::I32, self.address_space(index).into())),
            ("alignment", make.int(Scalar::I64, global.align as i64)),
        ]);
        if let GlobalContents::Constant(data) = &global.contents {
            let tensor = RankedTensorType::new(&[bytes], make.scalar(Scalar::I8), None);
            let data = if data.is_empty() { &[0] } else { &**data };
            let value = DenseElementsAttribute::raw_buffer(tensor.into(), data);
            named.extend(make.named([("value", value.into()), ("constant", make.unit())]));
        }
        self.symbol("llvm.mlir.global", &named, Region::new())
    }

    fn llvm_function(
        &self,
        name: &str,
        parameters: &[Register],
        results: &[Register],
    ) -> Result<Named<'c>, String> {
        let ty = llvm::r#type::function(
            self.make.result(results)?,
            &self.make.types(parameters)?,
            false,
        );
        let ty = TypeAttribute::new(ty).into();
        Ok(self.make.named([("sym_name", self.make.string(name)), ("function_type", ty)]))
    }

    fn declaration(&self, symbol: &str, call: &Op) -> Result<Operation<'c>, String> {
        let make = self.make;
        let mut named = self.llvm_function(symbol, &call.operands, &call.results)?;
        named.extend(make.named([("no_unwind", make.unit())]));
        match (call.kind.effects(), self.flavor) {
            (Effects::Pure, Flavor::Host) => {
                let touches_nothing = "#llvm.memory_effects<other = none, argMem = none, \
                    inaccessibleMem = none, errnoMem = none, targetMem0 = none, targetMem1 = none>";
                let effects = make.parse(touches_nothing)?;
                named.extend(
                    make.named([("memory_effects", effects), ("will_return", make.unit())]),
                );
            }
            (Effects::Synchronizes, Flavor::Gpu | Flavor::GpuLibrary) => {
                named.extend(make.named([("convergent", make.unit())]))
            }
            _ => {}
        }
        self.symbol("llvm.func", &named, Region::new())
    }

    fn function(&self, index: usize, body: Region<'c>) -> Result<Operation<'c>, String> {
        let (make, function) = (self.make, &self.draft.functions[index]);
        let parameters = function.parameters();
        let mut named = make.convert(&function.attributes)?;
        if function.parameter_attributes.iter().any(|attributes| !attributes.is_empty()) {
            let mut lists = vec![];
            for position in 0..parameters.len() {
                let own = function.parameter_attributes.get(position).cloned().unwrap_or_default();
                lists.push(DictionaryAttribute::new(make.0, &make.convert(&own)?).into());
            }
            named.extend(make.named([("arg_attrs", ArrayAttribute::new(make.0, &lists).into())]));
        }
        let is_kernel = self.flavor == Flavor::Gpu && index == 0;
        if is_kernel && !self.is_lowered {
            let ty = FunctionType::new(make.0, &make.types(parameters)?, &[]);
            named.extend(make.named([
                ("sym_name", make.string(&function.name)),
                ("function_type", TypeAttribute::new(ty.into()).into()),
                ("gpu.kernel", make.unit()),
            ]));
            return self.symbol("gpu.func", &named, body);
        }
        named.extend(self.llvm_function(&function.name, parameters, &function.returned)?);
        if is_kernel {
            named.extend(make.named([("nvvm.kernel", make.unit())]));
            return self.symbol("llvm.func", &named, body);
        }
        if self.flavor.is_gpu() {
            named.extend(make.named([("convergent", make.unit())]));
        }
        if self.flavor == Flavor::Gpu || index + 1 < self.draft.functions.len() {
            named.extend(make.named([("linkage", make.parse("#llvm.linkage<internal>")?)]));
        }
        self.symbol("llvm.func", &named, body)
    }
}
