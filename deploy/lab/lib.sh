# shellcheck shell=bash
# What the parts of deploy/test share. Every server runs in a private network namespace, which reaches nothing
# outside, and is ended when the part ends.
set -euo pipefail
DEPLOY=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export DEPLOY
LAB=${LAB:-/var/tmp/chessprint-lab}
NETWORK=chessprint-lab-$$
export PATH=$LAB/bin:$LAB/env/bin:$LAB/dns/bin:$LAB/seaweedfs/bin:$PATH
WORK=$LAB/run/$(basename "$0" .sh)
rm -rf "$WORK"
mkdir -p "$WORK/logs"
cd "$WORK"

ip netns add $NETWORK
ip -n $NETWORK link set lo up
ip -n $NETWORK addr add 127.0.0.2/8 dev lo # so that getaddrinfo(AI_ADDRCONFIG) returns IPv4
started=()
finish() {
  ip netns pids $NETWORK | xargs -r kill -9 2>/dev/null || true
  kill -9 "${started[@]}" 2>/dev/null || true
  wait 2>/dev/null
  ip netns delete $NETWORK
}
trap finish EXIT
trap 'echo "FAILED: $BASH_COMMAND (logs are in $WORK/logs)" >&2' ERR

# nsenter, because `ip netns exec` remounts /sys and hides the cgroup mounts.
inside() { nsenter --net=/run/netns/$NETWORK env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "$@"; }

# start NAME COMMAND...
start() {
  nsenter --net=/run/netns/$NETWORK "${@:2}" </dev/null >"logs/$1.log" 2>&1 &
  started+=($!)
  disown
}

# await SECONDS COMMAND...
await() {
  local since=$SECONDS
  until "${@:2}" >logs/await.log 2>&1; do
    ((SECONDS - since < $1)) || { echo "FAILED after $1 s: ${*:2} (logs are in $WORK/logs)" && tail logs/await.log && exit 1; }
    sleep .3
  done
}

ok() { echo "ok  $*"; }

# has_logged RUN STEPS
has_logged() { [[ -f $1/metrics.jsonl ]] && (($(wc -l <"$1/metrics.jsonl") >= $2)); }

# advance RUN STEPS: waits for so many more steps of a run that must not end meanwhile.
advance() {
  await 180 has_logged "$1" 1
  await 180 has_logged "$1" $(($(wc -l <"$1/metrics.jsonl") + $2))
  [[ ! -e $1/model.safetensors ]]
}

losses() { grep -o '"step":[0-9]*,"loss":[^,]*' "$1/metrics.jsonl"; }

# is_like_local RUN [LOCAL_RUN]: whether it has the same model, and the same loss at each step.
is_like_local() {
  local expected=${2:-$LAB/local/run}
  cmp "$1/model.safetensors" "$expected/model.safetensors"
  cmp <(losses "$1") <(losses "$expected")
}

# shows_team WORKERS: whether so many are working, in the JSON status on standard input.
shows_team() { [[ $(grep -o '"state":"working"' | wc -l) == "$1" ]]; }
