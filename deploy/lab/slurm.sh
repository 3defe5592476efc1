#!/usr/bin/env bash
# Three Slurm nodes, each with a pretend GPU. A run on them is requeued, loses its first node in two ways, and then another.
# shellcheck source=deploy/lab/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir state n1 n2 n3
mungekey --create --keyfile=munge.key
cat >slurm.conf <<END
ClusterName=lab
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
SlurmdUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$WORK/munge.sock,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$WORK/state
SlurmdSpoolDir=$WORK/%n
SlurmctldPidFile=$WORK/ctld.pid
SlurmdPidFile=$WORK/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
TmpFS=$WORK/%n
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
ReturnToService=1
KillWait=5
GresTypes=gpu
NodeName=n[1-3] NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=4 RealMemory=4000 Gres=gpu:1
PartitionName=main Nodes=n[1-3] Default=YES MaxTime=INFINITE State=UP
END
echo "NodeName=n[1-3] Name=gpu File=/dev/null" >gres.conf
export SLURM_CONF=$WORK/slurm.conf
start munged munged -F --socket="$WORK/munge.sock" --key-file="$WORK/munge.key" --pid-file="$WORK/munged.pid" --seed-file="$WORK/munge.seed"
await 10 test -S munge.sock
start slurmctld slurmctld -D
declare -A slurmd_of
start_node() {
  start "$1" slurmd -D -N "$1"
  slurmd_of[$1]=${started[-1]}
}
for node in n1 n2 n3; do start_node $node; done
is_idle() { [[ $(inside sinfo -h -t idle -o '%D %t') == '3 idle' ]]; }
await 30 is_idle

# Submitted by a user without rights, into a folder whose name needs quoting.
out="$WORK/my run"
install -d -o nobody "$out"
cp -r "$DEPLOY/slurm" "$DEPLOY/lab/settings.toml" .
export CHESSPRINT_RUNTIME_DEVICE=cpu NODE_CHECK_SECONDS=2
inside setpriv --reuid=nobody --regid=nogroup --clear-groups slurm/submit --out "$out" --config settings.toml --parts 2 \
  --nodes 3 --gpus 1 --cpus 1 --stage-data --grace 100 --train --time=30 --sbatch --comment=lab "$LAB/local/simulated" >jobs.txt
job=$(awk '$1 == "train" { print $2 }' jobs.txt)
has_team() { inside chessprint status "$out" --json | shows_team "$1"; }
await 120 has_team 3
advance "$out/run" 30
inside scontrol show job "$job" | grep -q Comment=lab
ok "the four stages ran, and three nodes train"

# Slurm looks at time limits only every 30 s, so the ingest services are frozen to keep the run from ending first.
for process in $(ip netns pids "$NETWORK"); do
  if tr '\0' ' ' <"/proc/$process/cmdline" | grep -q 'chessprint .* serve ingest'; then kill -STOP "$process"; fi
done 2>/dev/null
inside scontrol update job "$job" TimeLimit=2
is_requeued() { inside scontrol show job "$job" | grep -q "Restarts=$1"; }
await 120 is_requeued 1
inside scontrol update job "$job" TimeLimit=30
saved=$(wc -l <"$out/run/metrics.jsonl")
await 180 grep -q "resuming after step $saved " "$out/logs/train-$job.log"
ok "before its time limit it saved step $saved, was requeued, and went on from there"

# processes_of NODE: its slurmd, what its jobs run, and the slurmstepds above those.
processes_of() {
  local process
  echo "${slurmd_of[$1]}"
  for process in $(ip netns pids "$NETWORK"); do
    grep -qzx "SLURMD_NODENAME=$1" "/proc/$process/environ" 2>/dev/null || continue
    ps -o pid=,ppid= -p "$process" || true
  done
}

# crash NODE: all of its processes are frozen before any is killed, and the youngest go first, so that none can tell Slurm.
crash() {
  local processes
  mapfile -t processes < <(processes_of "$1" | xargs -n 1 | sort -rn | grep -Fx -f <(ip netns pids "$NETWORK"))
  kill -STOP "${processes[@]}" 2>/dev/null || true
  kill -KILL "${processes[@]}" 2>/dev/null || true
}

# restart_node NODE: with its old slurmd, it would refuse the requeued job as a duplicate.
restart_node() {
  crash "$1"
  start_node "$1"
  inside scontrol update nodename="$1" state=resume
}

has_coordinators() { [[ $(grep -c 'the coordinator listens' "$out/logs/train-$job.log") == "$1" ]]; }

await 60 has_team 3
advance "$out/run" 10
inside scontrol show job "$job" | grep -q BatchHost=n1
crash n1
inside scontrol update nodename=n1 state=down reason=lab
await 60 is_requeued 2
restart_node n1
await 120 has_coordinators 3
await 60 has_team 3
advance "$out/run" 10
ok "its first node crashed, and the others requeued it"

inside scontrol update nodename=n1 state=down reason=lab
await 60 is_requeued 3
restart_node n1
await 120 has_coordinators 4
await 60 has_team 3
ok "its first node was marked as down while it still ran, and the others requeued it"

inside scontrol update nodename=n3 state=down reason=lab
await 60 has_team 2
is_done() { [[ -z $(inside squeue -h) ]]; }
await 300 is_done
is_like_local "$out/run"
test -s "$out/run/report.html"
has_coordinators 4
ok "it outlived another node, ended on the bytes of a local run, and was evaluated"

restart_node n3
out=$WORK/cancelled
install -d -o nobody "$out"
inside setpriv --reuid=nobody --regid=nogroup --clear-groups slurm/submit --out "$out" --config settings.toml --nodes 3 --cpus 1 \
  --data "$WORK/my run/data" >jobs.txt
job=$(awk '$1 == "train" { print $2 }' jobs.txt)
await 120 has_team 3
inside scancel "$job"
await 60 is_done
is_requeued 0
ok "a cancelled job is not requeued"
