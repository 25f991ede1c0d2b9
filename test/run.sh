#!/usr/bin/env bash
# Sets up, builds and runs all tests. Arguments go to pytest, as in: test/run.sh -k resume
#   LOCKSTEP_TEST_DATA  a folder with the real data sets of docs/testing.md; without it their tests are skipped
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
"$here/../jobs/setup.sh" all
. "$here/../jobs/env.sh"
if [ -n "${LOCKSTEP_TEST_DATA:-}" ]; then LOCKSTEP_TEST_DATA=$(realpath "$LOCKSTEP_TEST_DATA"); fi

cd "$LOCKSTEP_ROOT"
unit_tests
python -m pytest "$@"
