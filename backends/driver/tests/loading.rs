//! Loading and linking hand-written PTX. Without a GPU there is nothing to check.

use std::sync::Arc;

use treadle_driver::{CudaDevice, CudaKernel, LinkInput, LinkKind, LoadOptions};
use treadle_runtime::{
    Access, Arguments, Error, HostArray, Launch, LaunchPlan, LaunchShape, LoadedKernel, Parameter,
    Role, Scalar,
};

const CALLER: &str = "
.version 7.0
.target sm_75
.address_size 64
.extern .func (.param .b32 result) answer();
.visible .entry store(.param .u64 to) {
    .reg .u64 %to;
    .reg .u32 %value;
    .param .b32 result;
    call.uni (result), answer, ();
    ld.param.b32 %value, [result];
    ld.param.u64 %to, [to];
    st.u32 [%to], %value;
    ret;
}";

const CALLEE: &str = "
.version 7.0
.target sm_75
.address_size 64
.visible .func (.param .b32 result) answer() { st.param.b32 [result], 42; ret; }";

fn load(gpu: &CudaDevice, ptx: &str, link: &[(LinkKind, &str)]) -> Result<Arc<CudaKernel>, Error> {
    let to = Parameter {
        argument: "to".into(),
        scalar: Scalar::Pointer,
        role: Role::Plain,
        access: Access::Unknown,
    };
    let plan = LaunchPlan { entry: "store".into(), parameters: vec![to], ..Default::default() };
    let input =
        |&(kind, text): &(_, &str)| LinkInput { name: "answer".into(), kind, data: text.into() };
    let link = link.iter().map(input).collect();
    gpu.load_with(ptx.as_bytes(), Arc::new(plan), &LoadOptions { link, ..Default::default() })
}

#[test]
fn a_kernel_calls_linked_ptx_and_cuda_source() {
    let Ok(gpu) = CudaDevice::get(0) else { return };
    let source = r#"extern "C" __device__ int answer() { return 6 * 7; }"#;
    for callee in [(LinkKind::Ptx, CALLEE), (LinkKind::Source, source)] {
        let stored = HostArray { writable: true, ..HostArray::from_vec(vec![0_i32]) };
        let mut arguments = Arguments::default();
        arguments.push_buffer(stored.clone());
        let (shape, stream, layout) =
            (LaunchShape::linear(1, 1), Default::default(), &Default::default());
        let kernel = load(&gpu, CALLER, &[callee]).unwrap();
        kernel.launch(Launch { shape, stream, layout, arguments: &mut arguments }).unwrap();
        assert_eq!(stored.spanned_bytes(), 42_i32.to_ne_bytes());
        assert!(kernel.resident_blocks(kernel.best_block_size(0).unwrap(), 0).unwrap() > 0);
    }
}

#[test]
fn a_failure_to_load_gives_its_cause() {
    let Ok(gpu) = CudaDevice::get(0) else { return };
    let check = |ptx: &str, link: &[(LinkKind, &str)], cause: &str| {
        let message = load(&gpu, ptx, link).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    };
    check(&CALLER.replace("7.0", "99.0"), &[], "the NVIDIA driver is too old");
    check(CALLER, &[], "answer");
    check(CALLER, &[(LinkKind::Ptx, &CALLEE.replace("answer", "other"))], "answer");
    check(CALLER, &[(LinkKind::Source, "int x = misspelt;")], "misspelt");
}
