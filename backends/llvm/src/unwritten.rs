//! Keeps LLVM from treating memory that nothing wrote as `undef`, which spreads to every value
//! computed from it.
//!
//! A local array starts with an `llvm.lifetime.start`. While the module is optimised, that is a
//! `memset` of the *filler*: a byte whose value LLVM does not know. Where the array moves to
//! registers, its unwritten elements are made of fillers, which then become zeros. Where it stays in
//! memory the `memset` is dropped, and so costs nothing. A `memset` of zero could not be dropped,
//! because LLVM deletes the program's own stores of zero after one.

#![allow(unsafe_code)]

use std::ffi::CStr;

use mlir_sys::{self as sys, LLVMBuilderRef, LLVMValueRef};
use treadle_core::Result;

use crate::ffi::{self, list};
use crate::module::Module;

/// The filler is the low byte of this undefined symbol's address.
const FILLER: &CStr = c"treadle.filler";

impl Module {
    /// Runs `optimize` so that an unwritten element of a local array reads as zero in registers,
    /// and one of any array in memory as whatever is there.
    pub fn defining_unwritten(self, optimize: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        self.hide_undefined_initializers();
        if !self.fill_local_arrays() {
            return optimize(self);
        }
        // Code generation has an SROA of its own, which would come too late.
        let optimized = optimize(self)?.run_passes("function(sroa)")?;
        optimized.remove_filler();
        optimized.run_passes("function(instsimplify)")
    }

    /// Shared arrays are globals whose initializer is `undef`.
    fn hide_undefined_initializers(&self) {
        // SAFETY: the module is live, and only a flag changes.
        unsafe {
            let first = sys::LLVMGetFirstGlobal(self.module);
            for global in list(first, |each| sys::LLVMGetNextGlobal(each)) {
                let initializer = sys::LLVMGetInitializer(global);
                if !initializer.is_null() && sys::LLVMIsUndef(initializer) != 0 {
                    sys::LLVMSetExternallyInitialized(global, 1);
                }
            }
        }
    }

    /// Replaces the start of each array's lifetime with a `memset`, and says whether there was any.
    fn fill_local_arrays(&self) -> bool {
        const START: &str = "llvm.lifetime.start";
        // SAFETY: everything belongs to the live module, and the intrinsic's operand is checked.
        unsafe {
            let start = sys::LLVMLookupIntrinsicID(START.as_ptr().cast(), START.len());
            let starts_array = |&call: &LLVMValueRef| {
                sys::LLVMGetIntrinsicID(sys::LLVMGetCalledValue(call)) == start
                    && !sys::LLVMIsAAllocaInst(sys::LLVMGetOperand(call, 0)).is_null()
            };
            let calls = self.instructions().filter(|&i| !sys::LLVMIsAIntrinsicInst(i).is_null());
            let starts: Vec<_> = calls.filter(starts_array).collect();
            if starts.is_empty() {
                return false;
            }
            let byte = sys::LLVMInt8TypeInContext(self.context);
            let symbol = sys::LLVMAddGlobal(self.module, byte, FILLER.as_ptr());
            sys::LLVMSetLinkage(symbol, sys::LLVMLinkage_LLVMExternalWeakLinkage);
            let filler = sys::LLVMConstPtrToInt(symbol, byte);
            let layout = ffi::LLVMGetModuleDataLayout(self.module);
            self.replace_each(&starts, |builder, start| {
                let (array, unnamed) = (sys::LLVMGetOperand(start, 0), c"".as_ptr());
                let count = sys::LLVMGetOperand(array, 0);
                let size = ffi::LLVMABISizeOfType(layout, sys::LLVMGetAllocatedType(array));
                let size = sys::LLVMConstInt(sys::LLVMTypeOf(count), size, 0);
                let bytes = sys::LLVMBuildMul(builder, count, size, unnamed);
                sys::LLVMBuildMemSet(builder, array, filler, bytes, sys::LLVMGetAlignment(array));
            });
        }
        true
    }

    /// Makes the filler zero. What still fills an array becomes empty assembly that might write to
    /// it, so that code generation cannot conclude `undef` either.
    fn remove_filler(&self) {
        // SAFETY: everything belongs to the live module, and the symbol goes only once it is unused.
        unsafe {
            let symbol = sys::LLVMGetNamedGlobal(self.module, FILLER.as_ptr());
            if symbol.is_null() {
                return;
            }
            let fills_array = |&instruction: &LLVMValueRef| {
                !sys::LLVMIsAMemSetInst(instruction).is_null()
                    && is_made_of(sys::LLVMGetOperand(instruction, 1), symbol)
                    && !sys::LLVMIsAAllocaInst(base(sys::LLVMGetOperand(instruction, 0))).is_null()
            };
            let fills: Vec<_> = self.instructions().filter(fills_array).collect();
            let is_gpu =
                CStr::from_ptr(sys::LLVMGetTarget(self.module)).to_bytes().starts_with(b"nvptx");
            let constraints = if is_gpu { "l,~{memory}" } else { "r,~{memory}" };
            self.replace_each(&fills, |builder, fill| {
                let mut array = base(sys::LLVMGetOperand(fill, 0));
                let (void, mut pointer) =
                    (sys::LLVMVoidTypeInContext(self.context), sys::LLVMTypeOf(array));
                let (ty, empty) = (sys::LLVMFunctionType(void, &mut pointer, 1, 0), c"".as_ptr());
                let (text, length) = (constraints.as_ptr().cast(), constraints.len());
                let dialect = sys::LLVMInlineAsmDialect_LLVMInlineAsmDialectATT;
                let assembly = sys::LLVMGetInlineAsm(ty, empty, 0, text, length, 1, 0, dialect, 0);
                sys::LLVMBuildCall2(builder, ty, assembly, &mut array, 1, empty);
            });
            sys::LLVMReplaceAllUsesWith(symbol, sys::LLVMConstNull(sys::LLVMTypeOf(symbol)));
            sys::LLVMDeleteGlobal(symbol);
        }
    }

    /// Replaces each instruction with what `build` writes in front of it.
    ///
    /// # Safety
    /// The instructions must be distinct, unused and in this module.
    unsafe fn replace_each(
        &self,
        old: &[LLVMValueRef],
        build: impl Fn(LLVMBuilderRef, LLVMValueRef),
    ) {
        // SAFETY: the caller vouches for the instructions, and the builder is freed once.
        unsafe {
            let builder = sys::LLVMCreateBuilderInContext(self.context);
            for &instruction in old {
                sys::LLVMPositionBuilderBefore(builder, instruction);
                build(builder, instruction);
                sys::LLVMInstructionEraseFromParent(instruction);
            }
            sys::LLVMDisposeBuilder(builder);
        }
    }
}

/// Whether a value is the symbol's address, converted.
///
/// # Safety
/// The value must be live.
unsafe fn is_made_of(mut value: LLVMValueRef, symbol: LLVMValueRef) -> bool {
    // SAFETY: every constant expression has an operand.
    unsafe {
        while !sys::LLVMIsAConstantExpr(value).is_null() {
            value = sys::LLVMGetOperand(value, 0);
        }
    }
    value == symbol
}

/// A pointer, less its offsets and casts.
///
/// # Safety
/// The pointer must be live.
unsafe fn base(mut pointer: LLVMValueRef) -> LLVMValueRef {
    // SAFETY: the first operand of both kinds of instruction is a pointer.
    unsafe {
        while !sys::LLVMIsAGetElementPtrInst(pointer).is_null()
            || !sys::LLVMIsAAddrSpaceCastInst(pointer).is_null()
        {
            pointer = sys::LLVMGetOperand(pointer, 0);
        }
    }
    pointer
}
