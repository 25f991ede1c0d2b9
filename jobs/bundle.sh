#!/usr/bin/env bash
# Makes one archive of this checkout and its libraries for a GPU node with no network, MPI or HDF5 (docs/gpu.md).
#   jobs/bundle.sh [FILE]                     default: lockstep-bundle.tar.xz
#   jobs/bundle.sh --prebuilt PYTHON [FILE]   also builds the programs, against the PyTorch wheel that PYTHON has
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/env.sh"
. "$here/common.sh"
. "$here/conda.sh"

python=
if [ "${1:-}" = --prebuilt ] && [ $# -ge 2 ]; then
  python=$2
  shift 2
fi
case "${1:-}" in -*) die "usage: jobs/bundle.sh [--prebuilt PYTHON] [FILE]" ;; esac
archive=${1:-lockstep-bundle.tar.xz}
[ ! -e "$archive" ] || die "$archive exists; remove it or name another file"

# Builds with the CUDA environment's compilers, from a copy of it that has no LibTorch whose headers could get in.
build_for_wheel() {
  local torch tools
  torch=$("$python" -c 'import torch; assert torch.version.cuda == "13.0"; print(torch.utils.cmake_prefix_path)') ||
    die "$python needs PyTorch's wheel for CUDA 13.0, in the version that the node has"
  local -x LOCKSTEP_LEFT_OUT='libtorch|onednn|libparquet|nccl'
  install_once 13.0
  tools=$(lockstep_environment 13.0)
  local -x PATH=$tools/bin:/usr/bin:/bin # CMake also looks for packages beside each folder on the PATH.
  # shellcheck disable=SC2016 # The loader expands $ORIGIN.
  env -u CXXFLAGS -u CFLAGS -u CPPFLAGS -u LDFLAGS cmake --log-level=WARNING -G Ninja -S "$LOCKSTEP_ROOT" -B "$build" \
    -DCMAKE_PREFIX_PATH="$torch;$tools" -DLOCKSTEP_CUDA=ON -DCMAKE_LINKER_TYPE=LLD \
    -DCMAKE_C_COMPILER="$tools/bin/clang" -DCMAKE_CXX_COMPILER="$tools/bin/clang++" \
    -DCMAKE_CUDA_COMPILER="$tools/bin/nvcc" -DCMAKE_CUDA_HOST_COMPILER="$tools/bin/x86_64-conda-linux-gnu-g++" \
    -DCMAKE_DISABLE_FIND_PACKAGE_dnnl=ON -DLOCKSTEP_PARQUET=OFF -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' -DCMAKE_EXE_LINKER_FLAGS='-s -Wl,--enable-new-dtags'
  cmake --build "$build" --parallel "${LOCKSTEP_JOBS:-$(env -u OMP_NUM_THREADS nproc)}" --target "${programs[@]}"
}

build=$LOCKSTEP_BUILD_DIR-wheel
programs=()
if [ -n "$python" ]; then
  programs=(trainer lockstep-shield test_trainer gpu_kernel_tests)
  build_for_wheel
fi

# The CPU environment has everything that the bundle needs: PyTorch, CUDA and NCCL come from the node.
install_once 0
folder=$(lockstep_environment 0)
exec "$folder/bin/python" "$here/bundle.py" "$folder" "$archive" "${programs[@]/#/$build/bin/}"
