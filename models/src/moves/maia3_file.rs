//! Reading Maia-3's published files. Every size is taken from a tensor's shape.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chessprint_config::{self as config, MovesNetwork};
use chessprint_store::Array;

use super::{base::Published, planes::plane_count, state_dict};

/// The tensors that are only renamed, each with a `.weight` and perhaps a `.bias`: their names there, and here.
const OUTER_LAYERS: [(&str, &str); 7] = [
    ("transformer.norm", "transformer.norm"),
    ("gab_shared", "transformer.templates"),
    ("proj_sq_from", "policy.origins"),
    ("proj_sq_to", "policy.targets"),
    ("promo_bias_proj", "policy.promotions"),
    ("last_ln", "chances.norm"),
    ("fc_value_hid", "chances.hidden"),
];
/// The same inside each block.
const BLOCK_LAYERS: [(&str, &str); 11] = [
    ("self_attn.mha.in_proj", "qkv"),
    ("self_attn.mha.out_proj", "output"),
    ("norm1", "attention_norm"),
    ("linear1", "expand"),
    ("linear2", "contract"),
    ("norm2", "mlp_norm"),
    ("self_attn.sm1", "bias.squares"),
    ("self_attn.sm2", "bias.hidden"),
    ("self_attn.ln1", "bias.hidden_norm"),
    ("self_attn.sm3", "bias.mixture"),
    ("self_attn.ln2", "bias.mixture_norm"),
];
/// What the network does not read: a head whose unit is not stated, and each block's copy of the shared table.
const UNUSED: [&str; 2] = ["fc_ponder", "self_attn.gab."];

/// The file's tensors that have not been taken yet.
struct Tensors(BTreeMap<String, Array>);

pub fn decode(bytes: &[u8], name: &str) -> Result<Published> {
    let tensors = state_dict::read(bytes).with_context(|| format!("cannot read {name}"))?;
    let plain_name = |name: String| name.replace("smolgen", "gab").replace("_weight", ".weight");
    let tensors = Tensors(tensors.into_iter().map(|(name, array)| (plain_name(name), array)).collect());
    tensors
        .convert()
        .with_context(|| format!("{name} is a PyTorch checkpoint, but not a network like Maia-3's"))
}

impl Tensors {
    fn convert(mut self) -> Result<Published> {
        let sizes = self.sizes()?;
        let mut arrays = BTreeMap::new();
        for (theirs, ours) in OUTER_LAYERS {
            self.rename(theirs, ours, &mut arrays);
        }
        for block in 0..sizes.maia3.blocks {
            for (theirs, ours) in BLOCK_LAYERS {
                let ours = format!("transformer.blocks.{block}.{ours}");
                self.rename(&format!("transformer.layers.{block}.{theirs}"), &ours, &mut arrays);
            }
        }

        // Their one layer reads a square's marks and then both ratings' vectors. Here each has its own.
        let marks = plane_count(MovesNetwork::Maia3);
        let columns = marks + 2 * sizes.maia3.rating_width;
        ensure!(
            self.shape("token_projection")?[1] == columns,
            "it does not read eight positions and two ratings"
        );
        let tokens = self.take("token_projection.weight")?;
        let rows = tokens.chunks_exact(columns);
        let low_and_high = [self.take("elo_embedding_low.weight")?, self.take("elo_embedding_high.weight")?];
        // Their value head's order is loss, draw, win.
        let results = self.take("fc_value.weight")?;
        let rearranged = [
            ("transformer.marks.weight", rows.clone().flat_map(|row| &row[..marks]).copied().collect()),
            ("transformer.marks.bias", self.take("token_projection.bias")?),
            ("transformer.ratings.weight", rows.flat_map(|row| &row[marks..]).copied().collect()),
            ("transformer.rating_ends.weight", low_and_high.concat()),
            ("chances.logits.weight", results.rchunks(sizes.value_width.max(1)).flatten().copied().collect()),
            ("chances.logits.bias", self.take("fc_value.bias")?.into_iter().rev().collect()),
        ];
        arrays.extend(rearranged.map(|(name, values)| (name.into(), values)));

        let unknown = self.0.keys().find(|name| !UNUSED.iter().any(|part| name.contains(part)));
        ensure!(unknown.is_none(), "it has the unknown tensor {:?}", unknown.map_or("", String::as_str));
        Ok(Published { arrays, sizes })
    }

    fn sizes(&self) -> Result<config::Moves> {
        let [width, _] = self.shape("token_projection")?;
        let in_block = |layer: &str| self.shape(&format!("transformer.layers.0.{layer}"));
        let has_block =
            |block: &usize| self.0.contains_key(&format!("transformer.layers.{block}.norm1.weight"));
        let [_, bias_templates] = self.shape("gab_shared")?;
        let [all_mixtures, bias_hidden] = in_block("self_attn.sm3")?;
        let heads = (all_mixtures / bias_templates.max(1)).max(1);
        let maia3 = config::Maia3 {
            blocks: (0..).take_while(has_block).count(),
            heads,
            head_size: width / heads,
            mlp: in_block("linear1")?[0],
            rating_width: self.shape("elo_embedding_low")?[1],
            square_summary: in_block("self_attn.sm1").map_or(0, |[outputs, _]| outputs),
            bias_hidden,
            bias_templates,
            policy_width: self.shape("proj_sq_from")?[0],
        };
        let value_width = self.shape("fc_value_hid")?[0];
        Ok(config::Moves { network: MovesNetwork::Maia3, maia3, value_width, ..config::Moves::default() })
    }

    /// The outputs and inputs of a layer.
    fn shape(&self, layer: &str) -> Result<[usize; 2]> {
        let matrix = self.0.get(&format!("{layer}.weight")).and_then(|array| array.shape[..].try_into().ok());
        matrix.with_context(|| format!("it has no matrix {layer}.weight"))
    }

    fn take(&mut self, name: &str) -> Result<Vec<f32>> {
        Ok(self.0.remove(name).with_context(|| format!("it has no {name}"))?.values)
    }

    fn rename(&mut self, theirs: &str, ours: &str, arrays: &mut BTreeMap<String, Vec<f32>>) {
        for part in ["weight", "bias"] {
            if let Ok(values) = self.take(&format!("{theirs}.{part}")) {
                arrays.insert(format!("{ours}.{part}"), values);
            }
        }
    }
}
