#!/usr/bin/env bash
# The chart on a real node, in a `restricted` namespace. Its workers are scaled, evicted, and deleted all at once.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=deploy/lab/cluster.sh
source "$DEPLOY/lab/cluster.sh"
kube() { inside kubectl "$@"; }

install -d -o 65532 volume
cp -r "$LAB/local/simulated" volume/dumps
kube label namespace default pod-security.kubernetes.io/enforce=restricted >/dev/null
kube apply -f - >/dev/null <<END
apiVersion: v1
kind: PersistentVolume
metadata: { name: work }
spec: { capacity: { storage: 1Gi }, accessModes: [ReadWriteMany], hostPath: { path: $WORK/volume } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: work }
spec: { accessModes: [ReadWriteMany], resources: { requests: { storage: 1Gi } } }
---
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
await 60 kube get serviceaccount default
helm template gpus "$DEPLOY/helm" --set storage.s3=s3://bucket,storage.s3Secret=aws,podMonitor.enabled=true \
  --set workers.gpus=1,workers.nodeSelector.pool=spot,'workers.tolerations[0].operator=Exists,networkPolicy.from[0].namespaceSelector.matchLabels.a=b' |
  kube apply --dry-run=server --warnings-as-errors -f - >/dev/null
if helm template typo "$DEPLOY/helm" --set storage.claim=work,workers.cuont=2 >/dev/null 2>&1; then exit 1; fi
ok "the API server takes the chart for GPUs and S3, and its schema refuses a typing error"

release=(helm upgrade --install --set 'image=localhost/chessprint:lab,imagePullPolicy=Never,storage.claim=work')
lab=(lab "$DEPLOY/helm" --set-file settings="$DEPLOY/lab/settings.toml" --set 'ingest.sources={/work/dumps},ingest.parts=2,ingestServices.count=2')
inside "${release[@]}" "${lab[@]}" --set workers.count=2 >logs/helm.log
run=$WORK/volume/lab/run
workers=(-l app.kubernetes.io/component=worker --field-selector status.phase=Running)
has_team() { kube exec job/lab-coordinator -c chessprint -- chessprint status 127.0.0.1:7411 --json | grep -o '"state":"working"' | wc -l | grep -qx "$1"; }
await 240 has_team 2
ok "the four stages ran, and two workers train over the pod network"

inside "${release[@]}" "${lab[@]}" --set workers.count=3 >>logs/helm.log
await 120 has_team 3
advance "$run" 10
pod=$(kube get pods "${workers[@]}" -o jsonpath='{.items[0].metadata.name}')
kube create --raw "/api/v1/namespaces/default/pods/$pod/eviction" -f - >/dev/null <<<"{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$pod\"}}"
await 60 has_team 2
advance "$run" 10
ok "it was scaled to three, and went on when one was evicted"

kube delete pods -l app.kubernetes.io/component=worker --field-selector status.phase!=Failed >/dev/null
[[ ! -e $run/model.safetensors ]]
kube wait --for=condition=Complete --timeout=600s jobs -l app.kubernetes.io/instance=lab >/dev/null
kube logs job/lab-coordinator -c chessprint >logs/coordinator.log
grep -q 'resuming after step' logs/coordinator.log
is_like_local "$run"
test -s "$run/report.html"
[[ -z $(kube get jobs -o jsonpath='{.items[*].status.failed}') ]]
ok "all workers were deleted at once, and it ended on the bytes of a local run, evaluated, with no failure counted"

inside "${release[@]}" wrong "$DEPLOY/helm" --set data=/work/lab/data,settings='train.stpes = 1' >>logs/helm.log
kube wait --for=condition=Failed --timeout=120s job/wrong-coordinator job/wrong-worker >/dev/null
[[ $(kube get job/wrong-coordinator -o jsonpath='{.status.failed}') == 1 ]]
ok "a wrong setting fails its jobs at the first try"
