//! Reads the artifacts of every release, whole and damaged, with no compiler linked in.

use std::collections::BTreeSet;

use serde_json::Value;
use treadle_artifact::runtime::{
    DeviceArray, DeviceLimits, Error, HostArray, HostValue, LaunchShape, MemoryReport,
};
use treadle_artifact::{Artifact, CudaDevice, FORMAT_VERSION, ReadError};

/// One file for each version of the format, all of `tests/fixtures/smooth.py`.
const FIXTURES: [&[u8]; FORMAT_VERSION as usize] =
    [include_bytes!("../../tests/fixtures/smooth-v1.treadle")];
const NEWEST: &[u8] = FIXTURES[FIXTURES.len() - 1];

const CHECKSUM: std::ops::Range<usize> = 12..44;
const LIMITS: DeviceLimits =
    DeviceLimits { shared_bytes: 48 << 10, scratch_bytes: 1 << 30, resident_blocks: None };

fn values(radius: impl Into<HostValue>, length: usize) -> [HostValue; 4] {
    let x: Vec<_> = (0..length).map(|i| i as f32).collect();
    let out = HostArray { writable: true, ..HostArray::from_vec(vec![0.0_f32; length]) };
    [x.into(), radius.into(), (1.0, 0.0).into(), out.into()]
}

fn plan(
    artifact: &Artifact,
    threads: u32,
    radius: impl Into<HostValue>,
) -> Result<MemoryReport, Error> {
    artifact.launch_plan(LaunchShape::linear(1, threads), &values(radius, 512), &LIMITS)
}

fn with_checksum_repaired(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = blake3::hash(&bytes[CHECKSUM.end..]);
    bytes[CHECKSUM].copy_from_slice(checksum.as_bytes());
    bytes
}

/// The manifest of the newest fixture, and all that follows it.
fn split_manifest() -> (&'static [u8], &'static [u8]) {
    let (length, rest) = NEWEST[CHECKSUM.end..].split_first_chunk().unwrap();
    rest.split_at(u64::from_le_bytes(*length) as usize)
}

/// Whether a file is accepted. If it is, planning launches must not panic either.
fn is_accepted(bytes: &[u8]) -> bool {
    let Ok(artifact) = Artifact::from_bytes(bytes) else { return false };
    for (threads, radius) in [(1, 0), (100, 5000), (512, i64::MAX), (7, i64::MIN)] {
        let said =
            plan(&artifact, threads, radius).map_or_else(|e| e.to_string(), |p| p.to_string());
        assert!(!said.is_empty());
    }
    true
}

#[test]
fn every_version_sizes_its_arrays_by_the_launch() {
    for fixture in FIXTURES {
        let artifact = Artifact::from_bytes(fixture).unwrap();
        assert_eq!(artifact.interface.name, "smooth");
        assert!(artifact.ptx().contains(".target sm_75"));
        let report = plan(&artifact, 100, 3).unwrap();
        let bytes: Vec<_> = report.arrays.iter().map(|array| array.bytes).collect();
        assert_eq!((bytes, report.uses_scratch), (vec![8, 400, 512, 28], false));
        assert!(plan(&artifact, 100, 5000).unwrap().uses_scratch);
    }
}

#[test]
fn every_version_runs_where_there_is_a_gpu() {
    let Ok(gpu) = CudaDevice::get(0) else { return };
    for fixture in FIXTURES {
        let kernel = Artifact::from_bytes(fixture).unwrap().load(&gpu).unwrap();
        let mut out = DeviceArray::<f32>::zeros(kernel.device(), &[4]).unwrap();
        let mut values = values(1, 4);
        values[3] = (&mut out).into();
        kernel.launch(LaunchShape::linear(1, 4), &values).unwrap();
        assert_eq!(out.to_vec().unwrap(), [1.0, 3.0, 6.0, 8.0]);
    }
}

#[test]
fn what_is_written_is_the_format_of_the_newest_fixture() {
    let written = Artifact::from_bytes(NEWEST).unwrap().to_bytes();
    assert!(written == NEWEST, "the format has changed: see FORMAT_VERSION for what to do");
}

#[test]
fn arguments_are_checked_by_name() {
    let artifact = Artifact::from_bytes(NEWEST).unwrap();
    let refusal = |values: &[HostValue]| {
        artifact.launch_plan(LaunchShape::linear(1, 1), values, &LIMITS).unwrap_err().to_string()
    };
    assert_eq!(refusal(&[]), "smooth(x, radius, weights, out) takes 4 arguments, not 0");
    assert_eq!(
        refusal(&values(1.5, 1)),
        "argument 'radius' of smooth: expected int64, not float64"
    );
    assert!(refusal(&values(u64::MAX, 1)).contains("expected int64, not uint64"));
    let mut wrong = values(1_i8, 0);
    wrong[3] = vec![0.0_f32].into();
    assert!(refusal(&wrong).contains("argument 'out' of smooth is a read-only array"));
    wrong[0] = vec![0.0_f64].into();
    assert!(refusal(&wrong).contains("expected 1-d array of float32, not 1-d array of float64"));
    assert!(plan(&artifact, 513, 1).unwrap_err().to_string().contains("launch_bounds"));
}

#[test]
fn a_newer_file_asks_for_an_upgrade() {
    let mut bytes = NEWEST.to_vec();
    bytes[8] += 1;
    let error = Artifact::from_bytes(&bytes).unwrap_err();
    assert!(matches!(error, ReadError::Newer(_)) && error.to_string().contains("upgrade"));
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..NEWEST.len() {
        assert!(!is_accepted(&NEWEST[..length]), "{length}");
    }
    for length in (CHECKSUM.end..NEWEST.len()).step_by(211) {
        assert!(!is_accepted(&with_checksum_repaired(NEWEST[..length].into())), "{length}");
    }
}

#[test]
fn a_changed_byte_is_refused_or_with_its_checksum_repaired_is_harmless() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut bytes = NEWEST.to_vec();
        bytes[random.usize(..NEWEST.len() / 2)] ^= random.u8(1..);
        assert!(!is_accepted(&bytes));
        is_accepted(&with_checksum_repaired(bytes));
    }
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => {
            let telling = fields
                .iter_mut()
                .filter(|(key, _)| !["errors", "location"].contains(&key.as_str()));
            telling.flat_map(|(_, field)| leaves(field)).collect()
        }
        leaf => vec![leaf],
    }
}

#[test]
fn no_manifest_makes_planning_panic() {
    let (text, code) = split_manifest();
    let original: Value = serde_json::from_slice(text).unwrap();
    let numbers = [0, 1, 2, 3, 5, 9, 255, 1 << 31, u32::MAX.into(), 1 << 63, u64::MAX];
    let words = [
        "Bool", "I8", "I32", "F16", "F64", "Pointer", "Local", "Shared", "Div", "Ceil", "Unsigned",
        "\0",
    ];
    let (mut random, mut accepted, rounds) = (fastrand::Rng::with_seed(2), 0, 1000);
    for _ in 0..rounds {
        let mut manifest = original.clone();
        let mut leaves = leaves(&mut manifest);
        for _ in 0..3 {
            let leaf = leaves.swap_remove(random.usize(..leaves.len()));
            *leaf = match *leaf {
                Value::Bool(old) => (!old).into(),
                Value::String(_) => random.choice(words).into(),
                _ => random.choice(numbers).into(),
            };
        }
        let text = serde_json::to_vec(&manifest).unwrap();
        let bytes = [&NEWEST[..CHECKSUM.end], &text.len().to_le_bytes(), &text, code].concat();
        accepted += usize::from(is_accepted(&with_checksum_repaired(bytes)));
    }
    assert!((rounds / 20..rounds).contains(&accepted), "{accepted}");
}

#[test]
fn no_compiler_is_linked() {
    let packages = include_str!("../../Cargo.lock").split("[[package]]");
    let (mut reached, mut waiting) = (BTreeSet::new(), vec!["treadle-artifact"]);
    while let Some(name) = waiting.pop() {
        if reached.insert(name) {
            let entries =
                packages.clone().filter(|entry| entry.contains(&format!("name = \"{name}\"")));
            let dependencies =
                entries.flat_map(str::lines).filter_map(|line| line.strip_prefix(" \""));
            waiting.extend(dependencies.filter_map(|line| line.split([' ', '"']).next()));
        }
    }
    let is_compiler =
        |name: &&str| ["llvm", "mlir", "melior"].iter().any(|part| name.contains(part));
    assert!(reached.contains("cudarc") && !reached.iter().any(is_compiler), "{reached:?}");
}
