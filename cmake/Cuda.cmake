# LOCKSTEP_CUDA, which is on if LibTorch was built for CUDA, and then NCCL.
set(torch_has_cuda OFF)
if(TARGET torch_cuda)
  set(torch_has_cuda ON)
endif()
option(LOCKSTEP_CUDA "Build for NVIDIA GPUs too" ${torch_has_cuda})
if(NOT LOCKSTEP_CUDA)
  return()
endif()
if(NOT torch_has_cuda)
  message(FATAL_ERROR "LOCKSTEP_CUDA is on, but the LibTorch in ${TORCH_INSTALL_PREFIX} is for CPUs only")
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY None) # We link the shared one that LibTorch uses.

# A process loads one libnccl.so.2, so that of PyTorch's wheel, which lies beside it, comes before the system's.
set(nccl_hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${TORCH_INSTALL_PREFIX}/../nvidia/nccl ${TORCH_INSTALL_PREFIX}
               $ENV{NCCL_HOME} ${CUDAToolkit_LIBRARY_ROOT})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ${nccl_hints} PATH_SUFFIXES lib lib64)
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(FATAL_ERROR "NCCL was not found: set NCCL_ROOT to the folder that holds include/nccl.h, "
                      "or pass -DLOCKSTEP_CUDA=OFF to build for CPUs only")
endif()
message(STATUS "NCCL: ${NCCL_LIBRARY}")

# The toolkit may hold an nccl.h of another version.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${NCCL_INCLUDE_DIR}/nccl.h ${PROJECT_BINARY_DIR}/include/nccl.h SYMBOLIC)

# The wheel's NVRTC does not look beside itself for this library; Python loads it beforehand, and so must we.
file(GLOB nvrtc_builtins ${TORCH_INSTALL_PREFIX}/../nvidia/*/lib/libnvrtc-builtins.so.*)
if(nvrtc_builtins)
  set(NVRTC_BUILTINS -Wl,--push-state,--no-as-needed ${nvrtc_builtins} -Wl,--pop-state)
endif()

# A library of .cu files. They include no LibTorch, and get none of the C++ targets' flags.
function(lockstep_gpu_kernels name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # LibTorch has put the architectures among the flags.
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_link_libraries(${name} PRIVATE CUDA::cudart)
endfunction()
