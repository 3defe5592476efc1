use super::*;
use crate::{
    gpu::emulator::Emulator,
    testing::{EMULATED_BF16, EMULATED_F32},
};

#[track_caller]
fn assert_every_operation_holds(backend: Backend, sizes: &[Sizes]) {
    let findings = OpKind::ALL.iter().map(|&kind| compare_at(backend, kind, sizes));
    let failed: Vec<_> =
        findings.filter(|finding| !finding.holds).map(|finding| (finding.kind, finding.error)).collect();
    assert!(failed.is_empty(), "in {:?} at {sizes:?}: {failed:?}", backend.real());
}

#[test]
fn every_cpu_form_and_every_kernel_matches_its_reference() {
    for backend in [Backend::Cpu, *EMULATED_F32, *EMULATED_BF16] {
        assert_every_operation_holds(backend, &SIZES);
    }
}

#[test]
fn they_match_with_many_rows() {
    for backend in [Backend::Cpu, *EMULATED_F32, *EMULATED_BF16] {
        assert_every_operation_holds(backend, &[MANY_ROWS]);
    }
}

/// Here a head is wider than a tile, and a row of a layer norm wider than a block.
#[test]
fn they_match_with_wide_rows() {
    let sizes = [WIDE_ROWS, Sizes { rows: 80, width: 111, boards: 3 }];
    for backend in [Backend::Cpu, *EMULATED_F32, *EMULATED_BF16] {
        assert_every_operation_holds(backend, &sizes);
        let finding = compare_at(backend, OpKind::LayerNorm, &[Sizes { rows: 80, width: 432, boards: 3 }]);
        assert!(finding.holds, "{:?}", finding.error);
    }
}

#[test]
fn a_wrong_kernel_is_found_and_its_reference_form_takes_its_place() {
    let faults = [
        ("KERNEL(positional_encoding,", "KERNEL(missing,"),
        ("across < 3 &&", "across < 2 &&"),
        ("* gate * (1.0f - gate);\n  store_pair", "* gate;\n  store_pair"),
        ("    __syncthreads();\n\n    u32 rows_here", "    u32 rows_here"),
        ("if (entry.rounded) store(entry.rounded, first / LANES, weights);", ""),
    ];
    let spoil = |mut text: String| {
        for (right, wrong) in faults {
            assert!(text.contains(right), "{right}");
            text = text.replace(right, wrong);
        }
        text
    };
    let emulator = Emulator::edited(DType::BF16, usize::MAX, spoil).unwrap();
    let (backend, findings) = Backend::checked(emulator, DType::BF16).unwrap();
    let failed: Vec<_> =
        findings.iter().filter(|finding| !finding.holds).map(|finding| finding.kind).collect();
    assert_eq!(
        failed,
        [OpKind::Positions, OpKind::Convolution, OpKind::Excite, OpKind::LayerNorm, OpKind::Update]
    );
    assert_every_operation_holds(backend, &SIZES);
}

#[test]
fn a_large_mean_does_not_swamp_batch_norms_variance() {
    use crate::layers::{BatchNorm, NormGroups};

    let results = |backend| {
        let mut fixture = fixture::Fixture::new(backend);
        let norm = fixture.layer(|parameters| BatchNorm::new(parameters, "norm", 8)).unwrap();
        let x = fixture.input("x", &[4096, 8]).unwrap();
        fixture.change("x", |value| value + 1000.0).unwrap();
        let y = norm.forward(&x, &NormGroups::per_shard(vec![64], backend).unwrap()).unwrap();
        // After the output come the gradients of the gain and the bias, and the drift of the mean.
        fixture.finish(&y).unwrap().swap_remove(4)
    };
    let expected = results(Backend::Reference);
    for backend in [Backend::Cpu, *EMULATED_F32] {
        crate::testing::assert_close(&results(backend), &expected, "the variance's drift");
    }
}

/// These have no kernels, so a GPU runs their reference forms.
#[test]
fn a_post_norm_block_on_boards_matches_its_reference() {
    let results = |backend| {
        let mut fixture = fixture::Fixture::new(backend);
        let layer = fixture
            .layer(|parameters| crate::layers::Linear::without_bias(parameters, "qkv", 24, 72))
            .unwrap();
        let x = fixture.input("x", &[5 * 64, 24]).unwrap();
        let bias = fixture.input("bias", &[5 * 2, 64 * 64]).unwrap();
        let gain = fixture.weight("gain", &[24]).unwrap();
        let mixed = layer.forward(&x).unwrap().board_attention(&bias, 2).unwrap();
        let y = x.add_rms_norm(&mixed, &gain).unwrap().row_dot(&x).unwrap();
        fixture.finish(&y).unwrap()
    };
    let expected = results(Backend::Reference);
    for (backend, allowed) in [(Backend::Cpu, 1e-4), (*EMULATED_F32, 1e-4), (*EMULATED_BF16, 3e-2)] {
        for (found, expected) in results(backend).iter().zip(&expected) {
            assert!(relative_distance(found, expected) < allowed);
        }
    }
}
