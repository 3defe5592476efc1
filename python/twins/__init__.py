"""The first name of `chessprint.torch.style`."""

import sys

from chessprint.torch import style

sys.modules[__name__] = style
