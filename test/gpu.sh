#!/usr/bin/env bash
# Builds for the GPU, runs the tests and benchmarks, and appends the results to one file. It works in a checkout and in
# an unpacked bundle. Without a GPU it does a trial run on the CPU, and says so.
#   test/gpu.sh [-o FILE] [STAGE ...]   default: gpu-results.txt, and all of: build test bench256 bench32
#   test/gpu.sh --minutes M [-o DIR] [STAGE ...]   builds nothing, and does what fits into M minutes (docs/gpu.md)
# shellcheck disable=SC2329 # run_stage calls the stages by name.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/../jobs/common.sh"

enter() {
  . "$here/../jobs/env.sh"
  have trainer || die "trainer is not built; run the stage build first"
}

describe_gpus() {
  if [ "$(count_gpus)" != 0 ]; then nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader; fi
}

if [[ " $* " == *" --minutes"[\ =]* ]]; then
  . "$here/../jobs/env.sh"
  have trainer || die "trainer is not built; run jobs/setup.sh all, or make a bundle with jobs/bundle.sh --prebuilt"
  LOCKSTEP_GPUS=$(describe_gpus) PYTHONPATH=$LOCKSTEP_ROOT/bench${PYTHONPATH:+:$PYTHONPATH} \
    exec "${LOCKSTEP_PYTHON:-python3}" "$here/gpu/slot.py" "$@"
fi

results=gpu-results.txt
if [ "${1:-}" = -o ]; then
  results=${2:?-o needs a file}
  shift 2
fi
results=$(realpath -m "$results")
all_stages=(build test bench256 bench32)
[ $# -gt 0 ] || set -- "${all_stages[@]}"
for stage in "$@"; do
  [[ " ${all_stages[*]} " == *" $stage "* ]] || die "usage: test/gpu.sh [-o FILE] [STAGE ...], of: ${all_stages[*]}"
done

stage_build() {
  local targets=(trainer test_trainer)
  if [ "$(count_gpus)" = 0 ]; then targets+=(simulated_trainer simulated_kernel_tests); else targets+=(gpu_kernel_tests); fi
  LOCKSTEP_CUDA=${LOCKSTEP_CUDA:-1} "$here/../jobs/setup.sh" "${targets[@]}" | { grep -v '^\[[0-9]*/' || true; }
  enter
  trainer --version
  mpirun --version | sed -n 1p
  python3 -c 'import torch; print("PyTorch", torch.__version__)'
}

stage_test() {
  enter
  local chosen=() status=0
  if [ "$(count_gpus)" != 0 ]; then chosen=(-k 'not simulated'); fi
  "$LOCKSTEP_ROOT/jobs/selftest.sbatch" -o "${TMPDIR:-/tmp}" || status=$?
  cd "$LOCKSTEP_ROOT"
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -v --tb=short "${chosen[@]}" test/gpu
  return "$status"
}

compare() {
  enter
  if [ "$(count_gpus)" != 0 ]; then
    "$LOCKSTEP_ROOT/bench/compare" "$1" --rounds 3
  else
    echo "A rehearsal on the CPU with a tiny model. These are no GPU figures."
    "$LOCKSTEP_ROOT/bench/compare" "$1" --rounds 1 --skip={compiled,graphs} \
      --set={train.device=cpu,model.arch=resnet_small,data.train.random_resized_crop=8,bench.steps=2}
  fi
}
stage_bench256() { compare gpu256; }
stage_bench32() { compare gpu32; }

# Runs in a shell of its own, with errexit in force.
run_stage() (
  set -e
  echo "=== $1, $(date -u '+%F %T UTC'), $(nproc) CPUs"
  describe_gpus | grep . || echo "NO GPU: nothing below has run on one"
  "stage_$1"
)

failed=0
for stage in "$@"; do
  SECONDS=0
  set +e
  run_stage "$stage" 2>&1 | tee -a "$results"
  status=${PIPESTATUS[0]}
  set -e
  if [ "$status" = 0 ]; then verdict=ended; else verdict=FAILED failed=1; fi
  printf '=== %s %s after %d s\n\n' "$stage" $verdict $SECONDS | tee -a "$results"
  [ "$stage.$verdict" != build.FAILED ] || break
done
say "the results are in $results"
exit $failed
