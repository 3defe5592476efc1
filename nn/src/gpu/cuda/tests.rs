//! What NVIDIA's compilers make of the kernels. Neither NVRTC nor ptxas, which turns its output into machine
//! code as the driver would, needs a GPU.

use std::{fs, path::Path, process::Command};

use super::*;

/// Kernels that read no tensor by packs: they take single values, indices or bits.
const WITHOUT_PACKED_LOADS: [&str; 8] = [
    "expand_planes",
    "positional_encoding",
    "spread_filters",
    "cross_entropy",
    "cross_entropy_backward",
    "normalise",
    "normalise_backward",
    "ge2e",
];

fn output_of(program: &str, arguments: &[&str], folder: &Path) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The disassembly of each kernel, by name. ptxas fails if any spills a register or uses local memory.
fn disassemble(real: DType, lanes: Lanes, capability: i32) -> HashMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("kernels.ptx"), compile(real, lanes, capability).unwrap().to_src()).unwrap();
    let arch = format!("-arch=sm_{capability}");
    let strict = ["--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"];
    output_of(
        "ptxas",
        &[&strict[..], &[&arch, "kernels.ptx", "-o", "kernels.cubin"]].concat(),
        folder.path(),
    );

    let listing = output_of("cuobjdump", &["--dump-sass", "kernels.cubin"], folder.path());
    let mut kernels = HashMap::new();
    for section in listing.split("Function : ").skip(1) {
        let (name, code) = section.split_once('\n').unwrap();
        kernels.insert(name.trim().to_owned(), code.to_owned());
    }
    assert_eq!(kernels.len(), source(real, lanes).matches("\nKERNEL(").count());
    kernels
}

#[test]
fn every_kernel_stays_in_registers_and_loads_128_bits_at_once_on_ampere_and_hopper() {
    for capability in [80, 90] {
        for real in [DType::F32, DType::BF16] {
            disassemble(real, Lanes::One, capability);
            for (name, code) in disassemble(real, Lanes::Eight, capability) {
                let has_wide_loads = code.contains("LDG.E.128") || code.contains("LD.E.128");
                let is_exempt = WITHOUT_PACKED_LOADS.contains(&name.as_str());
                assert!(has_wide_loads || is_exempt, "{name} in {real:?} for sm_{capability}");
            }
        }
    }
}
