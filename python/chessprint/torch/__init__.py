"""chessprint's style and move networks in PyTorch, with the same weights by the same names. It needs the extra `torch`.

`StyleModel.to_torch` and `MoveModel.to_torch` give a trained one. What `safetensors.torch.save_file` makes of a
network's `state_dict` can be the `init` of `train`.
"""

from .embedder import StyleEmbedder
from .export import export_onnx
from .moves import MoveNetwork
from .style import Compact, Run, Shard, Thesis, ge2e_loss, load

__all__ = ["Compact", "MoveNetwork", "Run", "Shard", "StyleEmbedder", "Thesis", "export_onnx", "ge2e_loss", "load"]
