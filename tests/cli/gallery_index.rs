//! Searching a large gallery through its index.

use std::fs;

use chessprint_dataset::simulate::Population;
use chessprint_store::Seed;

use crate::support::{Sandbox, array, assert_close, assert_contains, column, number, text};

#[test]
fn the_index_gives_the_matches_and_the_probabilities_of_exact_search() {
    let sandbox = Sandbox::with_model();
    let crowd = Population { players: 6000, games_per_month: 8000, seed: Seed(2) };
    sandbox.write("crowd.pgn", crowd.month("2022-01").unwrap());
    sandbox.write("asked.pgn", crowd.month("2022-02").unwrap());
    sandbox.json("enroll crowd.pgn --model run --out gallery");
    let identify = "identify asked.pgn --max-games 100 --gallery gallery";
    let assert_as_exact = || {
        let exact = sandbox.json(&format!("{identify} --set identify.exact=true"));
        let indexed = sandbox.json(identify);
        assert_eq!(indexed.len(), exact.len());
        for (found, expected) in indexed.iter().zip(&exact) {
            assert_close(number(&found["nobody_probability"]), number(&expected["nobody_probability"]), 0.01);
            for (found, expected) in array(&found["matches"]).iter().zip(array(&expected["matches"])) {
                assert_close(number(&found["score"]), number(&expected["score"]), 1e-5);
                assert_close(number(&found["probability"]), number(&expected["probability"]), 0.01);
                if found["player"] == expected["player"] {
                    assert_eq!(found["why"], expected["why"]);
                }
            }
        }
        assert_ne!(
            column(&indexed, "nobody_probability"),
            column(&exact, "nobody_probability"),
            "no index was used"
        );
        indexed
    };
    let nearest = text(&assert_as_exact()[0]["matches"][0]["player"]);

    sandbox.json(&format!("forget {nearest} --gallery gallery"));
    sandbox.json("enroll dumps --merge --out gallery");
    assert_ne!(assert_as_exact()[0]["matches"][0]["player"], nearest);

    let index = sandbox.list("gallery").into_iter().find(|name| name.starts_with("index-")).unwrap();
    fs::write(sandbox.path("gallery").join(index), "cut off").unwrap();
    assert_contains(&sandbox.stderr(identify), "searching is slower");
    assert_eq!(sandbox.json(identify), sandbox.json(&format!("{identify} --set identify.exact=true")));
}
