# shellcheck shell=bash
# Decides how many ranks run on each node, and builds the mpirun or srun command.

gpus_per_node() {
  if [ -n "${SLURM_JOB_ID:-}" ]; then echo "${SLURM_GPUS_ON_NODE:-0}"; else count_gpus; fi
}

cpus_per_node() { echo "${SLURM_CPUS_ON_NODE:-$(env -u OMP_NUM_THREADS nproc)}"; }

# plan_ranks cpu|gpu|auto: sets `ranks`, `ranks_per_node` and `cpus_per_rank`.
plan_ranks() {
  local nodes=${SLURM_JOB_NUM_NODES:-1} gpus numa_nodes=(/sys/devices/system/node/node[0-9]*)
  gpus=$(gpus_per_node)
  [ "$1" != gpu ] || [ "$gpus" -gt 0 ] || die "this job has no GPUs; pass sbatch --gpus-per-node=N, or see jobs/site.sh"
  if [ "$1" != cpu ] && [ "$gpus" -gt 0 ]; then
    ranks=$((nodes * gpus))
  else
    local most=$((${#numa_nodes[@]} < $(cpus_per_node) ? ${#numa_nodes[@]} : 1))
    ranks=${SLURM_NTASKS:-$((nodes * ${SLURM_NTASKS_PER_NODE:-${LOCKSTEP_RANKS_PER_NODE:-$most}}))}
  fi
  ranks_per_node=$(((ranks + nodes - 1) / nodes))
  cpus_per_rank=$(($(cpus_per_node) / ranks_per_node))
  cpus_per_rank=$((${SLURM_CPUS_PER_TASK:-$cpus_per_rank} < cpus_per_rank ? SLURM_CPUS_PER_TASK : cpus_per_rank))
  cpus_per_rank=$((cpus_per_rank > 0 ? cpus_per_rank : 1))
}

# choose_launcher RANKS: sets the array `launcher` to a command that fills one node after another, with the layout from
# plan_ranks.
choose_launcher() {
  local visible
  visible=$(env -u OMP_NUM_THREADS nproc)
  if [ "$LOCKSTEP_LAUNCHER" = srun ] && [ -n "${SLURM_JOB_ID:-}" ]; then
    # Some SLURM versions do not pass --cpus-per-task on to srun, or do not end a step whose task has failed.
    launcher=(srun --mpi=pmix --nodes=$((($1 + ranks_per_node - 1) / ranks_per_node)) --ntasks="$1"
      --cpus-per-task="$cpus_per_rank" --cpu-bind=cores --kill-on-bad-exit)
    return
  fi
  [[ $LOCKSTEP_LAUNCHER == mpirun || $LOCKSTEP_LAUNCHER == srun ]] ||
    die "LOCKSTEP_LAUNCHER is '$LOCKSTEP_LAUNCHER', but must be mpirun or srun"
  launcher=(mpirun -np "$1")
  if [ "$visible" -le "$(cpus_per_node)" ] && [ $((ranks_per_node * cpus_per_rank)) -le "$visible" ]; then
    launcher+=(--map-by "ppr:$ranks_per_node:node:PE=$cpus_per_rank:HWTCPUS:OVERSUBSCRIBE")
  else
    # The job is not confined to its own CPUs, so binding could put it on the CPUs of another job.
    launcher+=(--map-by "ppr:$ranks_per_node:node:OVERSUBSCRIBE" --bind-to none -x OMP_NUM_THREADS="$cpus_per_rank")
  fi
}
