#!/usr/bin/env bash
# Installs the pinned environment if it is missing, and builds.
#   jobs/setup.sh [TARGET ...]   default: trainer; `all` adds the tests
#   LOCKSTEP_JOBS                compilers to run at once (default: one a core, one per 2 GB free)
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/env.sh"
. "$here/common.sh"
. "$here/conda.sh"

mkdir -p "$LOCKSTEP_HOME" || die "cannot create $LOCKSTEP_HOME; set LOCKSTEP_HOME to a folder that you can write"
(
  # Two set-ups must not fill one environment at once. Not every cluster file system can lock.
  flock 9 2>/dev/null || true
  create_environment
) 9>"$LOCKSTEP_HOME/install.lock"

stamp=$LOCKSTEP_BUILD_DIR/configured-for
if [ "$(cat "$stamp" 2>/dev/null)" != "$LOCKSTEP_ENV $LOCKSTEP_ROOT" ]; then
  say "configuring $LOCKSTEP_BUILD_DIR"
  # Flags from a loaded module or another environment would mix two toolchains.
  env -u CXXFLAGS -u CFLAGS -u CPPFLAGS -u LDFLAGS \
    cmake --fresh --log-level=WARNING -G Ninja -S "$LOCKSTEP_ROOT" -B "$LOCKSTEP_BUILD_DIR" \
    -DCMAKE_PREFIX_PATH="$LOCKSTEP_ENV" \
    -DCMAKE_C_COMPILER="$LOCKSTEP_ENV/bin/clang" \
    -DCMAKE_CXX_COMPILER="$LOCKSTEP_ENV/bin/clang++" \
    -DCMAKE_LINKER_TYPE=LLD \
    -DLOCKSTEP_WARNINGS_AS_ERRORS=ON
  echo "$LOCKSTEP_ENV $LOCKSTEP_ROOT" >"$stamp"
fi

cores=$(env -u OMP_NUM_THREADS nproc)
by_memory=$(awk '/MemAvailable/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
say "building ${*:-trainer}"
cmake --build "$LOCKSTEP_BUILD_DIR" --parallel "${LOCKSTEP_JOBS:-$((cores < by_memory ? cores : by_memory))}" \
  --target "${@:-trainer}"
