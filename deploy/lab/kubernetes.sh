#!/usr/bin/env bash
# The chart on a real node. One run's workers are scaled, evicted and deleted, and another's coordinator is failed and deleted.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=deploy/lab/cluster.sh
source "$DEPLOY/lab/cluster.sh"

evict() {
  kube create --raw "/api/v1/namespaces/default/pods/$1/eviction" -f - >/dev/null \
    <<<"{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$1\"}}"
}

# validate RELEASE [HELM OPTION...]: has the API server check the chart, and starts nothing.
validate() {
  helm template "$1" "$DEPLOY/helm" "${@:2}" | kube apply --dry-run=server --warnings-as-errors -f - >/dev/null
}

# is_refused [HELM OPTION...]
is_refused() { ! helm template refused "$DEPLOY/helm" "$@" >/dev/null 2>&1; }

cp -r "$LAB/local/simulated" volume/dumps
kube apply -f - >/dev/null <<END
# Enough of the Prometheus operator's definition for the API server to take a PodMonitor.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: podmonitors.monitoring.coreos.com }
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: { kind: PodMonitor, plural: podmonitors }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } } }]
END
kube wait --for=condition=Established crd/podmonitors.monitoring.coreos.com >/dev/null
validate gpus --set storage.s3=s3://bucket,storage.s3Secret=aws,serviceAccountName=s3,podMonitor.enabled=true,tls.secret=tls \
  --set workers.gpus=1,workers.nodeSelector.pool=spot,'workers.tolerations[0].operator=Exists,networkPolicy.from[0].namespaceSelector.matchLabels.a=b'
validate served --set storage.s3=s3://bucket,training.enabled=false,api.enabled=true,api.gpus=1,api.outcome=s3://bucket/outcome
validate dumps --set 'storage.claim=work,fetch.sources={http://127.0.0.1/games.pgn}'
is_refused --set storage.claim=work,workers.cuont=2
is_refused --set 'storage.claim=work,fetch.sources={http://127.0.0.1/games.pgn},ingest.sources={/work/refused/downloads}'
ok "the API server takes the chart for GPUs, S3, serving and downloads, and the chart refuses wrong values"

lab=(lab --set-file settings="$DEPLOY/lab/settings.toml" --set 'ingest.sources={/work/dumps},ingest.parts=2,evaluate.parts=2,ingestServices.count=2')
run=$WORK/volume/lab/run
install_chart "${lab[@]}" --set workers.count=2
await 240 has_team lab 2
ok "the four stages ran, and two workers train over the pod network"

install_chart "${lab[@]}" --set workers.count=3
await 120 has_team lab 3
advance "$run" 10
evict "$(running_pods lab worker | sed -n 1p)"
await 60 has_team lab 2
advance "$run" 10
ok "it was scaled to three, and went on when one was evicted"

kube delete pods --selector "$(selector lab worker)" --field-selector status.phase!=Failed >/dev/null
[[ ! -e $run/model.safetensors ]]
await_jobs lab
grep -q 'resuming after step' logs/lab-coordinator.log
is_like_local "$run"
test -s "$run/report.html"
[[ -z $(kube get jobs -o jsonpath='{.items[*].status.failed}') ]]
ok "all workers were deleted at once, and it ended on the bytes of a local run, evaluated, with no failure counted"

install_chart "${lab[@]}" --set workers.count=3,api.enabled=true
kube rollout status deployment/lab-api --timeout=180s >/dev/null
games=$LAB/local/simulated/simulated_2022-03.pgn.zst
chessprint enroll --data "$LAB/local/data" --model "$LAB/local/run" --out local-gallery >/dev/null
token=$(kube get secret lab -o go-template='{{ .data.token | base64decode }}')
# ready_replicas: the addresses to which the Service sends requests.
ready_replicas() {
  kube get endpointslices --selector kubernetes.io/service-name=lab-api \
    -o jsonpath='{.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}'
}
# replicas_agree_with GALLERY: whether both name the players that the command does.
replicas_agree_with() {
  local addresses address expected
  read -ra addresses <<<"$(ready_replicas)"
  ((${#addresses[@]} == 2)) || return
  expected=$(chessprint identify "$games" --max-games 3 --gallery "$1" --json 2>/dev/null | grep -o '"player":"[^"]*"') || return
  for address in "${addresses[@]}"; do
    [[ $(inside curl --silent --fail --header "Authorization: Bearer $token" --data-binary "@$games" \
      "http://$address:7411/v1/identify?max-games=3" | grep -o '"player":"[^"]*"') == "$expected" ]] || return
  done
}
await 30 replicas_agree_with local-gallery
ok "the finished run was enrolled, and two ready replicas answer as the command does with a gallery enrolled here"

nearest=$(chessprint identify "$games" --max-games 3 --gallery volume/lab/gallery --json 2>/dev/null | grep -o '"matches":\[{"player":"[^"]*' | sed -n '1s/.*"//p')
chessprint forget "$nearest" --gallery volume/lab/gallery >/dev/null
await 30 replicas_agree_with volume/lab/gallery
[[ $(kube get pods --selector "$(selector lab api)" -o jsonpath='{.items[*].status.containerStatuses[0].restartCount}') == '0 0' ]]
ok "both took up a gallery from which someone was forgotten, without a restart"

install_chart "${lab[@]}" --set workers.count=3,api.enabled=true,api.resources.limits.memory=1Gi
kube rollout status deployment/lab-api --timeout=180s >/dev/null
await 30 replicas_agree_with volume/lab/gallery
install_chart "${lab[@]}" --set workers.count=3
ok "an upgrade replaced them"

# It starts with no workers, so that scaling from none is tried too. Then it has one, on half a core, so that it lasts.
shaky=(shaky --set-file settings="$DEPLOY/lab/settings.toml" --set 'data=/work/lab/data,evaluate.enabled=false'
  --set-string 'env[0].name=CHESSPRINT_RUNTIME_CHECKPOINT_STEPS,env[0].value=20'
  --set-string 'env[1].name=CHESSPRINT_RUNTIME_THREADS,env[1].value=1,workers.resources.limits.cpu=500m')
run=$WORK/volume/shaky/run
install_chart "${shaky[@]}" --set workers.count=0
install_chart "${shaky[@]}" --set workers.count=1
await 120 has_team shaky 1
await 120 test -d "$run/checkpoints"
chmod a-w "$run/checkpoints"
has_restarted() {
  (($(kube get pods --selector "$(selector shaky coordinator)" -o jsonpath='{.items[0].status.containerStatuses[0].restartCount}') > 0))
}
await 180 has_restarted
chmod u+w "$run/checkpoints"
kube logs deployment/shaky-coordinator -c chessprint --previous >logs/failed-coordinator.log
grep -q 'Permission denied' logs/failed-coordinator.log
await 240 has_team shaky 1
advance "$run" 10
ok "a coordinator that could not write a checkpoint failed, and the run went on with a new worker"

# replace_coordinator COMMAND...: ends its pod with the command. From the fourth time on, a Job would take too long.
replace_coordinator() {
  local pod
  pod=$(running_pods shaky coordinator)
  "$@" "$pod" >/dev/null
  kube wait --for=delete "pod/$pod" --timeout=60s >/dev/null
  await 60 kube wait --for=condition=Ready pods --selector "$(selector shaky coordinator)" --timeout=1s
}
worker=$(running_pods shaky worker)
for _ in {1..8}; do replace_coordinator kube delete pod; done
for _ in {1..2}; do replace_coordinator evict; done
advance "$run" 10
[[ $(running_pods shaky worker) == "$worker" ]]
await_jobs shaky
is_like_local "$run"
ok "the same worker outlived eight deletions and two evictions of the coordinator, and ended on the bytes of a local run"

# This coordinator cannot start, since its folder holds a run with other settings.
install_chart orphans --set data=/work/lab/data,run=/work/lab/run,evaluate.enabled=false,backoffLimit=1 \
  --set settings='services.patience_seconds = 2'
kube wait --for=condition=Failed --timeout=180s job/orphans-worker >/dev/null
[[ -z $(running_pods orphans worker) ]]
ok "workers whose coordinator never comes give up their pods"

install_chart wrong --set data=/work/lab/data,settings='train.stpes = 1'
kube wait --for=condition=Failed --timeout=120s job/wrong-ingest job/wrong-worker >/dev/null
[[ $(kube get job/wrong-worker -o jsonpath='{.status.failed}') == 1 ]]
ok "a wrong setting fails its jobs at the first try"
