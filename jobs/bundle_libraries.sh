# shellcheck shell=bash
# For env.sh in an unpacked bundle: lets the programs find the libraries that are not in bundled/lib.

lockstep_add_libraries() {
  case ":${LD_LIBRARY_PATH:-}:" in
    *":$1:"*) ;;
    *) export LD_LIBRARY_PATH=$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ;;
  esac
}

# Open MPI cannot start without the RDMA libraries, but the bundle's have no drivers. NCCL would use whichever are
# loaded, so the bundle's serve only where the node's own will not do.
if [ -d "$LOCKSTEP_ENV/rdma" ] && [[ $(ldd "$LOCKSTEP_ENV/lib/libmpi.so" 2>&1) == *'not found'* ]]; then
  lockstep_add_libraries "$LOCKSTEP_ENV/rdma"
  if [ -n "$(ls /sys/class/infiniband 2>/dev/null)" ]; then
    echo "warning: NCCL will use TCP instead of InfiniBand, because this node lacks recent RDMA libraries;" \
      "install libibverbs, librdmacm and libefa (rdma-core)" >&2
  fi
fi

# Prebuilt programs take LibTorch, CUDA and NCCL from the node's PyTorch. Finding it is much faster than importing it.
if [ -e "$LOCKSTEP_ENV/bin/trainer" ]; then
  if lockstep_packages_folder=$("${LOCKSTEP_PYTHON:-python3}" -c \
    'import importlib.util as u, pathlib; print(pathlib.Path(u.find_spec("torch").origin).parents[1])' 2>/dev/null); then
    for lockstep_folder in nvidia/nccl nvidia/cu13 torch; do
      lockstep_add_libraries "$lockstep_packages_folder/$lockstep_folder/lib"
    done
  else
    echo "warning: the prebuilt trainer needs PyTorch, which ${LOCKSTEP_PYTHON:-python3} lacks; set LOCKSTEP_PYTHON" >&2
  fi
  unset lockstep_packages_folder lockstep_folder
fi
