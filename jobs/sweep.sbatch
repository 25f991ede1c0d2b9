#!/usr/bin/env bash
#SBATCH --job-name=lockstep-sweep
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
# Trains each combination of the settings after --sweep as a job of its own, in a folder of RUN that is named after the
# combination; on GPUs if the job has any. `trainer report RUN` then compares them.
#   sbatch --array=0-5 jobs/sweep.sbatch -f CONFIG -o RUN [KEY=VALUE ...] --sweep optimizer.lr={0.01,0.1} seed={1,2,3}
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

task=${SLURM_ARRAY_TASK_ID:?"submit this with sbatch, as an array"}
run=
arguments=()
while [ $# -gt 0 ] && [ "$1" != --sweep ]; do
  case $1 in
    -o | --output[-_]dir) run=${2:-} && shift ;;
    --output[-_]dir=*) run=${1#*=} ;;
    *) arguments+=("$1") ;;
  esac
  shift || break
done
[ -n "$run" ] || die "-o RUN is missing"
[ $# -gt 1 ] || die "--sweep is missing; it is followed by one KEY=VALUE for each value to try"
shift

keys=()
declare -A values_of
for setting; do
  [[ $setting == ?*=* ]] || die "'$setting' follows --sweep, but is not of the form KEY=VALUE"
  [ -n "${values_of[${setting%%=*}]:-}" ] || keys+=("${setting%%=*}")
  values_of[${setting%%=*}]+=$setting$'\n'
done

# The task's number has one digit for each key, in the base of that key's number of values.
combinations=1 name=
for key in "${keys[@]}"; do
  mapfile -t values < <(printf %s "${values_of[$key]}")
  setting=${values[task / combinations % ${#values[@]}]}
  combinations=$((combinations * ${#values[@]}))
  arguments+=("$setting")
  name+=${name:+,}${setting//[^A-Za-z0-9_.=,+-]/_}
done
advice="the sweep has $combinations combinations, which need --array=0-$((combinations - 1))"
[ "$task" -lt $combinations ] || die "$advice"
say "this is combination $task; $advice"
train auto "${arguments[@]}" -o "$run/${name//=/-}"
