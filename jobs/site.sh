# shellcheck shell=bash
# Your cluster's settings, for all job scripts. jobs/env.sh reads this, and a variable that is set already wins.

# sbatch takes these from the environment, so they hold once you have sourced jobs/env.sh.
# export SBATCH_ACCOUNT=myproject SBATCH_PARTITION=gpu SBATCH_GPUS_PER_NODE=4

# Modules, and the network's settings.
# export NCCL_SOCKET_IFNAME=ib0

: "${LOCKSTEP_LAUNCHER:=mpirun}" # Or srun, where `srun --mpi=list` shows pmix.
: "${LOCKSTEP_RANKS_PER_NODE:=}" # On CPUs, unless sbatch is told the tasks. By default one a NUMA node.
: "${LOCKSTEP_RETRIES:=3}"       # How often a job that has crashed starts again.
: "${LOCKSTEP_STAGE:=}"          # A folder on each node's own disk, such as "$TMPDIR", to train from.
