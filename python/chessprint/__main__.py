"""The `chessprint` command, which is also `python -m chessprint`."""

import signal
import sys

from ._native import run_command


def main() -> None:
    # The command has its own answer to Ctrl-C, and Python's handler would never get to run.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # -P keeps a folder called chessprint in the working directory from being taken for the package.
    sys.exit(run_command([sys.executable, "-P", "-m", "chessprint"], sys.argv[1:]))


if __name__ == "__main__":
    main()
