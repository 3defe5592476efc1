# shellcheck shell=bash
# Sourced after lib.sh: builds the image, and starts Kubernetes with one node, a pod network, DNS and a claim, in a
# `restricted` namespace. With IP_VERSION=6, pods and Services have no IPv4 address.

if [[ ${IP_VERSION:-4} == 6 ]]; then
  dns_address=fd00:88::1 pod_range=fd00:89::/64 service_range=fd00:96::/112 everywhere=::/0
else
  dns_address=10.88.0.1 pod_range=10.89.0.0/24 service_range=10.96.0.0/24 everywhere=0.0.0.0/0
fi

# No image can be pulled, so the base is this machine's C library. It also stands in for the pause image.
mkdir base binary cni
# shellcheck disable=SC2046 # one word for each library
cp --parents --dereference /bin/busybox $(ldd "$LAB/bin/chessprint" | grep -o '/[^ ]*') base
printf 'FROM scratch\nCOPY . /\nUSER 65532\nCMD ["/bin/busybox", "sleep", "86400"]\n' >base.Dockerfile
cp "$LAB/bin/chessprint" binary
buildah=(inside buildah --root "$WORK/images" --runroot "$WORK/images-run" --storage-driver vfs)
{
  "${buildah[@]}" bud --isolation chroot --pull-never -t localhost/base:lab -f base.Dockerfile base
  "${buildah[@]}" bud --isolation chroot --pull-never -t localhost/chessprint:lab -f "$DEPLOY/Dockerfile" --target cpu \
    --build-arg CPU_IMAGE=localhost/base:lab --build-arg RUST_IMAGE=localhost/base:lab --build-context build-cpu=binary binary
  for image in base chessprint; do
    "${buildah[@]}" push localhost/$image:lab docker-archive:$image.tar:localhost/$image:lab
  done
} >logs/buildah.log 2>&1

export KUBECONFIG=$WORK/kubeconfig
openssl genrsa -out accounts.key 2048 2>/dev/null
admin=$(openssl rand -hex 16)
echo "$admin,admin,1,system:masters" >tokens.csv
start etcd etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
  --listen-peer-urls http://127.0.0.1:2380
start apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
  --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \
  --service-account-{key,signing-key}-file=accounts.key --service-account-issuer=https://127.0.0.1:6443 \
  --service-cluster-ip-range=$service_range --kubelet-preferred-address-types=InternalIP
await 60 test -s certs/apiserver.crt
{
  kubectl config set-cluster lab --server=https://127.0.0.1:6443 --certificate-authority="$WORK/certs/apiserver.crt"
  kubectl config set-credentials admin --token="$admin"
  kubectl config set-context lab --cluster=lab --user=admin
  kubectl config use-context lab
} >/dev/null
await 90 inside kubectl get --raw /readyz
start controllers kube-controller-manager --kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false \
  --service-account-private-key-file=accounts.key --root-ca-file=certs/apiserver.crt
start scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false

inside ip address add $dns_address dev lo
cat >cni/10-pods.conflist <<END
{"cniVersion": "0.3.1", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "$everywhere"}]}}]}
END
cat >Corefile <<END
.:53 {
  bind $dns_address
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG lab
  }
}
END
start dns coredns -conf Corefile
cat >containerd.toml <<END
version = 2
root = "$WORK/containerd"
state = "$WORK/containerd-state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$WORK/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/base:lab"
restrict_oom_score_adj = true
disable_apparmor = true
stream_server_address = "127.0.0.1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$WORK/cni"
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$WORK/containerd.sock
address: 127.0.0.1
healthzBindAddress: 127.0.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
clusterDNS: ["$dns_address"]
clusterDomain: cluster.local
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
start node unshare --mount --cgroup --pid --fork --mount-proc --kill-child bash "$DEPLOY/lab/node.sh"
await 90 inside kubectl wait --for=condition=Ready node/127.0.0.1 --timeout=1s

kube() { inside kubectl "$@"; }
install -d -o 65532 volume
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
END
await 60 kube get serviceaccount default

# install_chart RELEASE [HELM OPTION...]: installs or upgrades it.
install_chart() {
  inside helm upgrade --install "$1" "$DEPLOY/helm" \
    --set image=localhost/chessprint:lab,imagePullPolicy=Never,storage.claim=work "${@:2}" >>logs/helm.log
}

# selector RELEASE COMPONENT
selector() { echo "app.kubernetes.io/instance=$1,app.kubernetes.io/component=$2"; }

# running_pods RELEASE COMPONENT: their names, one on each line.
running_pods() {
  kube get pods --selector "$(selector "$@")" --field-selector status.phase=Running --no-headers -o custom-columns=:metadata.name
}

# has_team RELEASE WORKERS
has_team() {
  kube exec "deployment/$1-coordinator" -c chessprint -- chessprint status '[::1]:7411' --json | shows_team "$2"
}

# await_jobs RELEASE: waits until all of its Jobs are complete, and keeps the coordinator's log.
await_jobs() {
  kube wait --for=condition=Complete --timeout=900s jobs --selector "app.kubernetes.io/instance=$1" >/dev/null
  kube logs "deployment/$1-coordinator" -c chessprint >"logs/$1-coordinator.log"
}
