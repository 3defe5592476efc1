#!/usr/bin/env bash
# The chart with TLS and a service account, training a move model on pods that have only IPv6.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"
IP_VERSION=6
# shellcheck source=deploy/lab/cluster.sh
source "$DEPLOY/lab/cluster.sh"

cp -r "$LAB/local/data" volume/data
cp -r "$LAB/local/run" volume/style
chown -R 65532 volume
openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=lab -addext subjectAltName=DNS:lab \
  -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.crt 2>/dev/null
kube create secret generic certificate --from-file=tls.crt --from-file=tls.key --from-file=ca.crt=tls.crt >/dev/null
kube create serviceaccount trainer >/dev/null

install_chart moves --set-file settings="$DEPLOY/lab/moves.toml" --set training.task=moves,training.style=/work/style \
  --set data=/work/data,workers.count=2,tls.secret=certificate,tls.name=lab,serviceAccountName=trainer
await 240 has_team moves 2
kube wait --for=condition=Ready --timeout=60s pods --selector 'app.kubernetes.io/component in (coordinator, ingest, worker)' >/dev/null
coordinator=$(running_pods moves coordinator)
[[ $(kube get pod "$coordinator" -o jsonpath='{.spec.serviceAccountName}') == trainer ]]
address=$(kube get pod "$coordinator" -o jsonpath='{.status.podIPs[*].ip}')
[[ $address == fd00:* && $address != *.* ]]
inside curl --silent --fail --output /dev/null --cacert tls.crt --resolve "lab:7411:[$address]" https://lab:7411/healthz
ok "with TLS and on IPv6 alone, every service passes its probes, and two workers train"

await_jobs moves
is_like_local volume/moves/run "$LAB/local-moves"
test -s volume/moves/run/report.html
[[ -z $(kube get jobs -o jsonpath='{.items[*].status.failed}') ]]
ok "the move model has the bytes of a local run, and was evaluated, with no failure counted"
