#!/usr/bin/env bash
# A real SLURM without accounting: two nodes with two fake GPUs each. Start it as process 1 of new namespaces:
#   unshare --net --mount --uts --pid --fork --mount-proc --kill-child bash slurm.sh FOLDER
# It sees only its own loopback, and it all ends when standard input does.
set -euo pipefail
state=$1
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # else getaddrinfo finds no IPv4, and SLURM cannot resolve even 127.0.0.1
mount -t tmpfs -o mode=755 none /etc/slurm
mount -t tmpfs -o mode=755 none /run
mkdir /run/munge
mknod /run/gpu0 c 1 3
mknod /run/gpu1 c 1 5
(umask 077 && head -c 128 /dev/urandom >/run/munge/key)

cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MessageTimeout=60
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
MinJobAge=3600
KillWait=2
MailProg=/bin/true
GresTypes=gpu
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd-%n.log
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 CPUs=8 RealMemory=64000 Gres=gpu:2
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 CPUs=8 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=closed Nodes=ALL State=DOWN
CONF
echo "Name=gpu File=/run/gpu[0-1]" >/etc/slurm/gres.conf
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' >/etc/slurm/cgroup.conf

munged --force --key-file=/run/munge/key --log-file="$state/munged.log" --seed-file=/run/munge/seed
slurmctld
slurmd -N one
slurmd -N two
for _ in $(seq 300); do
    if [ "$(sinfo --noheader --partition=main --states=idle --format=%D)" = 2 ]; then
        echo ready
        cat
        exit
    fi
    sleep 0.2
done
exit 1
