#!/usr/bin/env bash
# Everything that needs a GPU. That machine needs this checkout, the folder DIR, and Python with torch (for CUDA 13),
# numpy and safetensors. It needs no Rust or toolkit, and no network but the loopback interface.
#
#     benches/gpu.sh pack DIR                     builds DIR/chessprint.gz, where Rust is
#     benches/gpu.sh measure DIR OUT [SOURCE...]  doctor, times of steps and kernels, bf16 against f32, 200 steps
#                                                 with live feeding (simulated without a SOURCE), compute-sanitizer
#     benches/gpu.sh compare DIR OUT              a step beside PyTorch's, eager and compiled
#     benches/gpu.sh extras DIR OUT [SOURCE...]   parity with PyTorch, short trainings with their P@1, the LSTM, Maia
#
# Each of the last three ends within its budget, writes to the folder OUT, and prints a summary last. It exits with 1
# if a part failed or overran. A part that lacks its tool is skipped.
#
#     CHESSPRINT      a binary for `pack` to take in place of building one
#     REHEARSE=1      tiny sizes, with PyTorch on the CPU
#     DEVICE          chessprint's device: cuda:0, or cpu in a rehearsal
#     BUDGET          seconds for the whole command: 450
#     PYTHON          the interpreter: python3
#     CUDA_LIBRARIES  a folder in which chessprint, but not PyTorch, looks first for CUDA's libraries
#     GAMES, MAIA     for `extras`, with python-chess: uncompressed PGN of 64 games for the LSTM, and an lc0 network
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"

pack() {
  local folder="${1:?usage: benches/gpu.sh pack DIR}"
  if [[ -z ${CHESSPRINT:-} ]]; then
    export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/chessprint/target}"
    "$root/.ci/cuda" cargo build --release --locked --features cuda
  fi
  mkdir -p "$folder"
  work="$(mktemp -d)"
  trap 'rm -rf "$work"' EXIT
  strip -o "$work/chessprint" "${CHESSPRINT:-$CARGO_TARGET_DIR/release/chessprint}"
  gzip --best --no-name --stdout "$work/chessprint" >"$folder/chessprint.gz"
  du -h "$folder/chessprint.gz"
}

case "${1:-}" in
  pack) pack "${@:2}" ;;
  measure | compare | extras) exec "${PYTHON:-python3}" "$root/benches/gpu_suite.py" "$@" ;;
  *)
    echo "usage: benches/gpu.sh pack DIR, or benches/gpu.sh measure|compare|extras DIR OUT [SOURCE...]" >&2
    exit 2
    ;;
esac
