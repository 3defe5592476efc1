#!/usr/bin/env bash
# A Kubernetes node, run in private mount, cgroup and process namespaces: pods stay under the caller's limits, and
# the kubelet's sysctl writes land in plain files and not in the shared kernel.
set -euo pipefail
mount -t tmpfs none /sys/fs/cgroup
for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
  mkdir /sys/fs/cgroup/$controller
  mount -t cgroup -o $controller none /sys/fs/cgroup/$controller
done
mkdir /sys/fs/cgroup/systemd
mount -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
  [[ -e /proc/sys/$setting ]] || continue
  cat "/proc/sys/$setting" >"${setting//\//_}"
  mount --bind "${setting//\//_}" "/proc/sys/$setting"
done
for folder in /var/lib/kubelet /var/lib/cni /var/log /run; do
  mkdir -p $folder
  mount -t tmpfs none $folder
done
mount --make-rshared /
containerd -c containerd.toml >logs/containerd.log 2>&1 &
until ctr -a containerd.sock version >/dev/null 2>&1; do sleep .3; done
for image in *.tar; do ctr -a containerd.sock -n k8s.io images import "$image"; done
kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override 127.0.0.1 --cert-dir pki &
wait
