#!/usr/bin/env bash
# Sets up, builds and runs all tests. Arguments go to pytest, as in: test/run.sh -k resume
# Most tests run in parallel (-n WORKERS says how many at once). Those that depend on timing then run one at a time.
#   LOCKSTEP_TEST_DATA  a folder with the real data sets of docs/testing.md; without it their tests are skipped
#   LOCKSTEP_BUSY_LOCK  a file that other work locks while it runs; the tests that depend on timing wait for the lock
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
"$here/../jobs/setup.sh" all
. "$here/../jobs/env.sh"
. "$here/../jobs/common.sh"
if [ -n "${LOCKSTEP_TEST_DATA:-}" ]; then LOCKSTEP_TEST_DATA=$(realpath "$LOCKSTEP_TEST_DATA"); fi
cd "$LOCKSTEP_ROOT"

NO_TESTS_SELECTED=5 # pytest's exit status
INTERRUPTED=2
failed=0 selected=0

run_pytest() {
  local status=0
  python -m pytest --durations=20 "$@" || status=$?
  if [ $status = $NO_TESTS_SELECTED ]; then return; fi
  selected=1
  # Anything but failed tests, such as a wrong argument, would only happen again in the next phase.
  if [ $status -ge $INTERRUPTED ]; then exit $status; fi
  if [ $status != 0 ]; then failed=1; fi
}

unit_log=$(mktemp)
trap 'rm -f "$unit_log"' EXIT
unit_tests >"$unit_log" 2>&1 &
unit_tests=$!

# Tests often sleep, so there are more workers than cores. The limit spares the other users of a login node.
cores=$(env -u OMP_NUM_THREADS nproc)
run_pytest --phase=parallel -n $((cores < 4 ? 2 * cores : 8)) --dist=loadgroup "$@"
wait $unit_tests || failed=1
cat "$unit_log"

if [ -n "${LOCKSTEP_BUSY_LOCK:-}" ]; then
  SECONDS=0
  flock "$LOCKSTEP_BUSY_LOCK" true
  say "waited $SECONDS s for the other checks to end"
fi
run_pytest --phase=timing "$@" -n 0

if [ $failed = 1 ]; then die "some tests failed; their output is above"; fi
if [ $selected = 0 ]; then exit $NO_TESTS_SELECTED; fi
