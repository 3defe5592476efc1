#!/usr/bin/env bash
# A live run under Prometheus, an OTLP receiver, TensorBoard and Chromium.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"
check() { inside "$LAB/python/bin/python" "$DEPLOY/lab/checks.py" "$@"; }

promtool test rules "$DEPLOY/monitoring/alerts.test.yaml" >/dev/null
WORK=$WORK OWNER=1:1 CHESSPRINT_TOKEN=x docker-compose -f "$DEPLOY/compose.yaml" --profile enroll --profile api config --quiet
ok "the alert rules pass their tests, and the Compose file is valid"

start phoenix env PHOENIX_WORKING_DIR="$WORK/phoenix" PHOENIX_HOST=127.0.0.1 PHOENIX_TELEMETRY_ENABLED=false \
  "$LAB/python/bin/phoenix" serve
openssl rand -hex 16 >token
cp "$DEPLOY/monitoring/alerts.yaml" .
sed -e 's/coordinator:7411/127.0.0.1:7411/' -e "s|/run/secrets/token|$WORK/token|" \
  -e 's/dns_sd_configs: .*/"static_configs": [{ targets: ["127.0.0.1:7420"] }]/' \
  -e '/ static_configs/a\      - { targets: ["127.0.0.1:7412"], labels: { component: extract } }' \
  "$DEPLOY/monitoring/prometheus.yml" >prometheus.yml
start prometheus prometheus --config.file=prometheus.yml --storage.tsdb.path=tsdb --web.listen-address=127.0.0.1:9090
await 180 inside curl --fail http://127.0.0.1:6006/healthz

# An ingest that skips a game and then stays busy: its second source is a long dump, read at the lowest priority.
printf '[White "a"]\n[Black "b"]\n\n1. e5 *\n' >illegal.pgn
for _ in {1..1500}; do cat "$LAB"/local/simulated/*.zst; done >long.pgn.zst
start extract nice -n 19 chessprint ingest illegal.pgn long.pgn.zst --select all --player a --out data --threads 1 --listen 127.0.0.1:7412 --token-file token

export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:6006 OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=0.02
run='<b>run</b>'
start coordinator chessprint serve coordinator style --config "$DEPLOY/lab/settings.toml" --data "$LAB/local" --out "$run" \
  --steps 5000 --workers 2 --set runtime.checkpoint_steps=5 --set validate.every=20 --token-file token
start ingest chessprint serve ingest --data "$LAB/local" --token-file token
start worker-1 chessprint serve worker --threads 1 --token-file token
start worker-2 env OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4317 \
  chessprint serve worker --threads 1 --token-file token
start api chessprint serve api --gallery "$LAB/local" --token-file token
query=(curl --silent --output /dev/null --header "Authorization: Bearer $(cat token)" --request POST)
# shellcheck disable=SC2016
start queries bash -c 'while sleep 1; do "$@"; done' _ "${query[@]}" --data-binary "@$LAB/local/simulated/simulated_2022-03.pgn.zst" \
  'http://127.0.0.1:7420/v1/identify?max-games=3'

await 180 check dashboard "$DEPLOY/monitoring/dashboard.json"
ok "Prometheus scrapes every service, and every query of the dashboard returns data"
await 180 check trace
ok "one trace holds a step's spans from all the services, over both of OTLP's protocols"
start tensorboard "$LAB/python/bin/tensorboard" --logdir "$run" --host 127.0.0.1 --port 6007 --load_fast=false
await 120 check scalars "$run/metrics.jsonl"
ok "TensorBoard lists the scalars, with the values of metrics.jsonl"

# Chromium has no sandbox for root.
browse() {
  inside chromium --headless --no-sandbox --disable-{gpu,quic,background-networking,component-update,sync} --no-first-run \
    --user-data-dir="$(mktemp -d -p "$WORK")" --virtual-time-budget=1500 --hide-scrollbars --window-size=1120,880 "$@" 2>>logs/chromium.log
}
browse --dump-dom http://127.0.0.1:7411 >stranger.html
grep -q '>needs the token<' stranger.html
browse --dump-dom --screenshot=page.png "http://127.0.0.1:7411/#token=$(cat token)" >page.html
[[ $(grep -o '<td>working</td>\|<polyline' page.html | wc -l) == 6 ]]
grep -q '&lt;b&gt;run&lt;/b&gt;' page.html
ok "the live page asks for the token, draws the run, and keeps text as text: $WORK/page.png"
