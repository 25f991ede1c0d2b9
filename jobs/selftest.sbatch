#!/usr/bin/env bash
#SBATCH --job-name=lockstep-selftest
#SBATCH --time=00:05:00
# Checks collectives, graph replay and resume on your own allocation. Run jobs/setup.sh first.
#   sbatch -N2 --gpus-per-node=4 --cpus-per-gpu=2 jobs/selftest.sbatch [KEY=VALUE ...]   one rank per GPU
#   sbatch -N2 --ntasks-per-node=4 jobs/selftest.sbatch                                  on CPUs
#   jobs/selftest.sbatch                                                                 here, without SLURM
set -euo pipefail
script=${BASH_SOURCE[0]} # SLURM runs a copy of this script, but its job record has the original path.
for _ in 1 2 3 4 5; do # Retry, because the SLURM controller may be busy.
  [ -e "${script%/*}/supervise.sh" ] || [ -z "${SLURM_JOB_ID:-}" ] ||
    script=$(scontrol show job "$SLURM_JOB_ID" | sed -n '0,/^ *Command=/s/^ *Command=\(.*\.sbatch\).*/\1/p') || sleep 5
done
jobs=${script%/*}
[ -e "$jobs/supervise.sh" ] || jobs=${LOCKSTEP_ROOT:?"source jobs/env.sh before you submit a copy of this script"}/jobs
# shellcheck source=supervise.sh
. "$jobs/supervise.sh"

LOCKSTEP_RANKS_PER_NODE=${LOCKSTEP_RANKS_PER_NODE:-2}
plan_ranks auto
if [ "$(gpus_per_node)" -gt 0 ] && [[ " $* " != *" train.device=cpu "* ]]; then
  set -- train.transport=nccl "$@" # Test NCCL even with one rank.
fi
choose_launcher "${ranks:?}"
exec "${launcher[@]:?}" trainer selftest -f "$LOCKSTEP_ROOT/config/selftest.yaml" "$@"
