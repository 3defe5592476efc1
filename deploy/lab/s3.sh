#!/usr/bin/env bash
# A run whose dataset and folder are on an S3 server, which is killed and stays away for a minute. Nothing here would
# start a service again, so each must outlive the outage.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"
unset "${!AWS_@}"
export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab

# s3 PATH [CURL OPTION...]
s3() { inside curl --silent --show-error --fail --aws-sigv4 aws:amz:us-east-1:s3 --user lab:lab "$AWS_ENDPOINT_URL/$1" "${@:2}"; }

start_server() {
  start "$1" weed server -dir=objects -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB=256 -volume.max=32 -s3 -s3.port=8333 -s3.port.iceberg=0
  server=${started[-1]}
}

# serve NAME ARGUMENT...: starts a service, whose exit status goes into NAME.status.
serve() {
  # shellcheck disable=SC2016 # for the inner shell
  start "$1" bash -c '"$@"; echo $? >"$0.status"' "$1" chessprint serve "${@:2}" --token-file token --threads 1
}

has_checkpoint() { inside chessprint status 127.0.0.1:7411 --token-file token --json | grep '"saved":[1-9]'; }

mkdir objects
start_server server
await 60 s3 lab --request PUT
inside chessprint ingest "$LAB/local/simulated" --out s3://lab/data >logs/ingest-stages.log 2>&1
openssl rand -hex 16 >token
serve coordinator coordinator moves --config "$DEPLOY/lab/moves.toml" --data s3://lab/data --style "$LAB/local/run" \
  --out s3://lab/run --workers 2 --set runtime.checkpoint_steps=100 --listen 127.0.0.1:7411
serve ingest ingest --data s3://lab/data --coordinator 127.0.0.1:7411
serve worker-1 worker --coordinator 127.0.0.1:7411
serve worker-2 worker --coordinator 127.0.0.1:7411
await 180 has_checkpoint
ok "a move model trains from a dataset on S3, and saves a checkpoint there"

kill -KILL "$server"
sleep 60
for service in coordinator ingest worker-1 worker-2; do
  [[ ! -e $service.status ]] || { echo "FAILED: $service ended during the outage (logs are in $WORK/logs)" && exit 1; }
done
start_server server-again
for service in coordinator ingest worker-1 worker-2; do
  await 600 test -s $service.status
  [[ $(<$service.status) == 0 ]]
done
mkdir run
for file in model.safetensors metrics.jsonl; do s3 lab/run/$file --output run/$file; done
is_like_local run "$LAB/local-moves"
ok "every service outlived a minute without the server, and the run ended on the bytes of a local one"
