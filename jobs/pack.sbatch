#!/usr/bin/env bash
#SBATCH --job-name=lockstep-pack
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
# Packs a data set. A job that runs out of time is restarted, and keeps the shards that it has finished.
#   sbatch -N2 --ntasks-per-node=4 --cpus-per-task=8 jobs/pack.sbatch KIND SOURCE -o DATA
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

supervise cpu pack "$@"
