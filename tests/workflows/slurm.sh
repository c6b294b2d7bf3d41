#!/usr/bin/env bash
# Runs a single-node SLURM on loopback, with all its files in the folder $1, until it is killed.
# Needs root, and Debian's slurm-wlm and munge. Clients set SLURM_CONF=$1/slurm.conf.
set -euo pipefail
dir=$1
host=$(hostname -s)
mkdir -p "$dir/state" "$dir/spool"
mungekey --create --force --keyfile "$dir/munge.key"
cat > "$dir/slurm.conf" <<END
ClusterName=wsiseg
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000 State=UNKNOWN
PartitionName=night Nodes=$host Default=YES State=UP
END
export SLURM_CONF=$dir/slurm.conf
trap 'scancel --user=root; kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
    --pid-file "$dir/munge.pid" --seed-file "$dir/munge.seed" &
until [ -S "$dir/munge.socket" ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
