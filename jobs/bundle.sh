#!/usr/bin/env bash
# Makes one archive of this checkout and its libraries for a GPU node with no network, MPI or HDF5 (docs/gpu.md).
#   jobs/bundle.sh [FILE]   default: lockstep-bundle.tar.xz
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/env.sh"
. "$here/common.sh"
. "$here/conda.sh"

case "${1:-}" in -*) die "usage: jobs/bundle.sh [FILE]" ;; esac
# The CPU environment has everything that the bundle needs: PyTorch, CUDA and NCCL come from the node.
install_once 0
folder=$(lockstep_environment 0)
exec "$folder/bin/python" "$here/bundle.py" "$folder" "${1:-lockstep-bundle.tar.xz}"
