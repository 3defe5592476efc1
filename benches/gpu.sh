#!/usr/bin/env bash
# Everything that needs a GPU: doctor, parity with PyTorch, a short training run, and times beside PyTorch's. GAMES,
# uncompressed PGN with 64 games, adds the LSTM, and MAIA, an lc0 network, adds that.
# The machine with the GPU needs no toolkit, only benches/requirements.txt.
#
#     benches/gpu.sh pack DIR           builds DIR/chessprint.xz, anywhere
#     benches/gpu.sh run DIR [SOURCE]   runs it on the GPU; without a SOURCE it trains on simulated players
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
folder="${2:?usage: benches/gpu.sh pack|run DIR [SOURCE]}"
python="${PYTHON:-python3}"

if [ "$1" = pack ]; then
  export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/chessprint/target}"
  "$root/.ci/cuda" cargo build --release --locked --features cuda
  mkdir -p "$folder"
  strip -o "$folder/chessprint" "$CARGO_TARGET_DIR/release/chessprint"
  xz --force "$folder/chessprint"
  exec ls -l "$folder/chessprint.xz"
fi

work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
xz --decompress --stdout "$folder/chessprint.xz" >"$work/chessprint"
chmod +x "$work/chessprint"
# PyTorch's wheels carry NVRTC, cuBLAS and cuRAND, of CUDA 13 as the binary needs.
libraries="$("$python" -c 'import glob, nvidia; print(":".join(d for p in nvidia.__path__ for d in glob.glob(p + "/*/lib")))')"
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"

export PYTHONPATH="$root/examples/pytorch${PYTHONPATH:+:$PYTHONPATH}"

"$work/chessprint" --version

# A part that fails or overruns does not cost the others their turn.
status=0
part() {
  printf '\n== %s\n' "${*:2}"
  timeout "$@" || { echo "== failed with status $?"; status=1; }
}
device="${DEVICE:-cuda:0}"
subject=(--binary "$work/chessprint" --device "$device")
networks=("$python" "$root/benches/networks.py" "${subject[@]}")
part 50 "$work/chessprint" doctor --device "$device"
part 20 "$work/chessprint" doctor --device "$device" --set runtime.precision=f32
part 100 "${networks[@]}" --only parity
part 70 "$work/chessprint" run "${@:3}" --preset thesis-small --steps 1000 --device "$device" --out "$work/run"
part 230 "${networks[@]}" --only speed
[ -z "${GAMES:-}" ] || part 60 "$python" "$root/benches/lstm.py" --games "$GAMES" "${subject[@]}"
[ -z "${MAIA:-}" ] || part 60 "$python" "$root/benches/maia.py" "$MAIA" "${subject[@]}"
exit "$status"
