//! What keeps a tuned move model near what it began from: a family of Maias, and shrinkage.

use std::{collections::BTreeMap, fs};

use crate::{
    lc0_network::Lc0Network,
    support::{FAILURE, Sandbox, assert_contains},
};

const SMALL: &str = "--steps 10 --set batch.examples=16 --set validate.every=0 --set schedule.warmup=0";

type Probabilities = BTreeMap<String, f64>;

/// The weaker one likes a single step, and the stronger a double step.
fn with_two_maias() -> Sandbox {
    let sandbox = Sandbox::with_dataset();
    sandbox.write("maia-1100.pb.gz", Lc0Network { favoured_plane: 0, ..Lc0Network::SUPPORTED }.encode());
    sandbox.write("maia-1900.pb.gz", Lc0Network::SUPPORTED.encode());
    sandbox
}

fn first_moves(sandbox: &Sandbox, model: &str, rating: u16) -> Probabilities {
    let line =
        sandbox.first_row(&format!("predict moves --model {model} --moves e4 --top 20 --rating {rating}"));
    let moves = line["moves"].as_array().unwrap().iter();
    moves.map(|one| (one["uci"].to_string(), one["p"].as_f64().unwrap())).collect()
}

fn assert_alike(found: &Probabilities, expected: &Probabilities) {
    assert_eq!(found.len(), 20);
    for (name, probability) in found {
        assert!((probability - expected[name]).abs() < 2e-3, "{name}: {found:?} for {expected:?}");
    }
}

#[test]
fn the_maias_beside_the_base_travel_in_the_model_and_count_by_rating() {
    let sandbox = with_two_maias();
    let weak = first_moves(&sandbox, "maia-1100.pb.gz", 1500);
    let strong = first_moves(&sandbox, "maia-1900.pb.gz", 1500);
    let only_family = format!("{SMALL} --set model.moves.family_share=1 --set model.moves.lookahead=false");
    let said =
        sandbox.stderr(&format!("train moves --data data --base maia-1900.pb.gz --out all {only_family}"));
    assert_contains(&said, "[1100, 1900]");
    fs::remove_file(sandbox.path("maia-1100.pb.gz")).unwrap();
    sandbox.json(&format!("train moves --data data --base all --out from-base {only_family}"));
    sandbox.json(&format!("train moves --data data --init all --out from-init {only_family}"));

    let mut halfway: Probabilities =
        weak.iter().map(|(name, p)| (name.clone(), (p * strong[name]).sqrt())).collect();
    let total: f64 = halfway.values().sum();
    for probability in halfway.values_mut() {
        *probability /= total;
    }
    for model in ["all/model.safetensors", "from-base", "from-init"] {
        assert_alike(&first_moves(&sandbox, model, 1500), &halfway);
        assert_alike(&first_moves(&sandbox, model, 600), &weak);
        assert_alike(&first_moves(&sandbox, model, 2600), &strong);
    }
    sandbox.json("evaluate all --checkpoint latest --quick");
}

#[test]
fn a_lone_maia_has_no_family_and_a_bad_one_beside_it_is_named() {
    let sandbox = with_two_maias();
    let train = format!("train moves --data data --base maia-1900.pb.gz {SMALL}");
    sandbox.write("maia-1100.pb.gz", "<html>");
    sandbox.fails(&format!("{train} --out bad"), FAILURE, &["maia-1100.pb.gz is no lc0 network"]);
    sandbox.json(&format!("{train} --out unasked --set model.moves.family=[]"));
    fs::remove_file(sandbox.path("maia-1100.pb.gz")).unwrap();
    sandbox.json(&format!("{train} --out lone"));
    assert!(sandbox.read("lone/model.safetensors") == sandbox.read("unasked/model.safetensors"));
    assert!(!sandbox.path("lone/assets/family.safetensors").exists());
}

#[test]
fn whole_shrinkage_gives_back_the_bases_moves_and_keeps_a_new_think_time() {
    let sandbox = Sandbox::with_dataset().with_lc0_network();
    let train = format!("train moves --data data --base net.pb {SMALL} --set model.moves.adapter_rank=8");
    sandbox.json(&format!("{train} --out undone --set train.shrinkage=1"));
    sandbox.json(&format!("{train} --out kept"));
    let base = first_moves(&sandbox, "net.pb", 1000);
    assert_alike(&first_moves(&sandbox, "undone", 1000), &base);
    assert_ne!(first_moves(&sandbox, "kept", 1000), first_moves(&sandbox, "undone", 1000));
    let plies = sandbox.json("predict moves dumps --max-games 1 --model undone");
    assert!(plies[4]["seconds"].is_object());
}
