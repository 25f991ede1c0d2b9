#!/usr/bin/env bash
# Installs the pinned environment if it is missing, and builds. In an unpacked bundle it only builds, and in an
# installed package it only installs.
#   jobs/setup.sh [TARGET ...]   default: trainer; `all` adds the tests
#   jobs/setup.sh --install-only   installs the environment, and builds nothing
#   LOCKSTEP_CUDA                1 for GPUs, 0 for CPUs, 12 or 13 for that CUDA (default: as before, or 1 with a GPU here)
#   LOCKSTEP_MPI                 system for the MPI of the mpicc on the PATH, or conda (default: as before, or conda)
#   LOCKSTEP_JOBS                compilers to run at once (default: one a core, one per 2 GB free)
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/env.sh"
. "$here/common.sh"
. "$here/conda.sh"

[[ ${LOCKSTEP_JOBS:-1} =~ ^[1-9][0-9]*$ ]] || die "LOCKSTEP_JOBS is '$LOCKSTEP_JOBS', but must be a whole number above 0"

# A complete environment needs no lock, which another set-up may hold for minutes.
install_if_missing() { [ -e "$(lockstep_environment "$1")/.complete" ] || install_once "$1"; }

if [ -e "$LOCKSTEP_ROOT/built-with" ]; then
  if [ -z "$LOCKSTEP_ENV" ] || [ -e "$LOCKSTEP_ENV/.complete" ]; then exit 0; fi
  cuda=$(cat "$LOCKSTEP_ROOT/cuda-version" 2>/dev/null || echo 0)
  install_once "$cuda"
  ln -sfn "$(lockstep_environment "$cuda")" "$LOCKSTEP_PREFIX/env"
  exit 0
elif [ -d "$LOCKSTEP_ROOT/bundled" ]; then
  torch=$(python3 -c 'import torch; print(torch.utils.cmake_prefix_path)') ||
    die "the bundle builds against the PyTorch of python3, which has none"
  options=(-C "$LOCKSTEP_ROOT/cmake/Bundled.cmake" -DTorch_DIR="$torch/Torch")
else
  remember_mpi
  cuda=$(choose_cuda)
  install_if_missing "$cuda"
  if [ "${*:-trainer}" != trainer ]; then install_if_missing 0; fi # For the tests' Python.
  remember_cuda "$cuda"
  . "$here/env.sh"
  options=(-DLOCKSTEP_ENV="$LOCKSTEP_ENV" -DCMAKE_PREFIX_PATH="$LOCKSTEP_ENV" -DCMAKE_C_COMPILER="$LOCKSTEP_ENV/bin/clang"
    -DCMAKE_CXX_COMPILER="$LOCKSTEP_ENV/bin/clang++" -DCMAKE_LINKER_TYPE=LLD -DLOCKSTEP_WARNINGS_AS_ERRORS=ON)
  if grep -qsx system "$LOCKSTEP_CHOICES/mpi-source"; then
    # The site's MPI may need a newer C library than the one that conda's compiler links against.
    options+=(-DMPI_C_COMPILER="$(command -v mpicc)" "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined")
  fi
  if [ "$cuda" != 0 ]; then
    options+=(-DLOCKSTEP_CUDA=ON -DCMAKE_CUDA_COMPILER="$LOCKSTEP_ENV/bin/nvcc"
      -DCMAKE_CUDA_HOST_COMPILER="$LOCKSTEP_ENV/bin/$(uname -m)-conda-linux-gnu-g++")
  fi
fi

if [ "${1:-}" = --install-only ]; then exit 0; fi

# Two builds must not run in one folder at once. Not every cluster file system can lock.
mkdir -p "$LOCKSTEP_BUILD_DIR"
exec 9>"$LOCKSTEP_BUILD_DIR/build.lock"
flock 9 2>/dev/null || true

stamp=$LOCKSTEP_BUILD_DIR/configured-for
if [ "$(cat "$stamp" 2>/dev/null)" != "$LOCKSTEP_ENV $LOCKSTEP_ROOT" ]; then
  say "configuring $LOCKSTEP_BUILD_DIR"
  # Flags from a loaded module or another environment would mix two toolchains.
  env -u CXXFLAGS -u CFLAGS -u CPPFLAGS -u LDFLAGS \
    cmake --fresh --log-level=WARNING -G Ninja -S "$LOCKSTEP_ROOT" -B "$LOCKSTEP_BUILD_DIR" "${options[@]}"
  echo "$LOCKSTEP_ENV $LOCKSTEP_ROOT" >"$stamp"
fi

cores=$(env -u OMP_NUM_THREADS nproc)
by_memory=$(awk '/MemAvailable/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
say "building ${*:-trainer}"
cmake --build "$LOCKSTEP_BUILD_DIR" --parallel "${LOCKSTEP_JOBS:-$((cores < by_memory ? cores : by_memory))}" \
  --target "${@:-trainer}"
