#!/usr/bin/env bash
#SBATCH --job-name=lockstep
#SBATCH --exclusive
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
# Trains on CPUs until the run is finished, through time limits, preemption and crashes.
#   sbatch -N4 --time=12:00:00 [--ntasks-per-node=8] jobs/train_cpu.sbatch -f CONFIG -o RUN [KEY=VALUE ...]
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

train cpu train.device=cpu "$@"
