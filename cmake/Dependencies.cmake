# Finds the libraries, in a conda environment or wherever the site keeps them (CMAKE_PREFIX_PATH).
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
set(kineto_LIBRARY torch) # LibTorch warns if it misses this static library, which a shared build does not need
# A LibTorch for CUDA probes the toolkit and the GPUs. These let it pass on a login node.
set(CMAKE_CUDA_STANDARD 17)
if(NOT DEFINED TORCH_CUDA_ARCH_LIST AND NOT DEFINED ENV{TORCH_CUDA_ARCH_LIST})
  set(TORCH_CUDA_ARCH_LIST 7.5 8.0 9.0+PTX) # Those of our own kernels; newer cards compile the PTX.
endif()
set(chosen_host_compiler ${CMAKE_CUDA_HOST_COMPILER})
if(chosen_host_compiler)
  enable_language(CUDA) # Now, or LibTorch would put Clang in its place, in a version that nvcc may refuse.
  unset(CMAKE_CUDA_ARCHITECTURES CACHE)
endif()
set(CUDAToolkit_rt_LIBRARY rt)
set(CUDA_NVRTC_SHORTHASH unused)
find_package(Torch 2.10 REQUIRED)
if(TARGET caffe2::mkl) # It names folders such as /lib/win-x64, which would end up in the programs' search paths.
  set_property(TARGET caffe2::mkl PROPERTY INTERFACE_LINK_DIRECTORIES "")
endif()
if(chosen_host_compiler)
  set(CMAKE_CUDA_HOST_COMPILER ${chosen_host_compiler}) # It has tried all the same.
endif()
# The wheel brings its own OpenMP, and the two of one name are meant to be one.
if(EXISTS ${TORCH_INSTALL_PREFIX}/lib/libgomp.so.1 AND "gomp" IN_LIST OpenMP_CXX_LIB_NAMES)
  set_property(TARGET OpenMP::OpenMP_CXX PROPERTY INTERFACE_LINK_LIBRARIES ${TORCH_INSTALL_PREFIX}/lib/libgomp.so.1)
endif()
find_package(MPI REQUIRED COMPONENTS C)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C HL)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)
find_package(fmt 9 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(hwy 1.0.3 CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(pugixml 1.11 CONFIG REQUIRED)

find_package(dnnl 3 CONFIG QUIET)
if(NOT dnnl_FOUND)
  message(STATUS "oneDNN 3 not found: some CPU convolutions will take LibTorch's slower path")
endif()

if(NOT TARGET yaml-cpp::yaml-cpp) # named so only since 0.8
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
add_library(xxHash::xxhash UNKNOWN IMPORTED)
set_target_properties(xxHash::xxhash PROPERTIES IMPORTED_LOCATION ${XXHASH_LIBRARY}
                                                INTERFACE_INCLUDE_DIRECTORIES ${XXHASH_INCLUDE_DIR})

if(NOT TARGET utf8proc::utf8proc) # Only recent releases bring a CMake package.
  find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
  find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
  add_library(utf8proc::utf8proc UNKNOWN IMPORTED)
  set_target_properties(utf8proc::utf8proc PROPERTIES IMPORTED_LOCATION ${UTF8PROC_LIBRARY}
                                                      INTERFACE_INCLUDE_DIRECTORIES ${UTF8PROC_INCLUDE_DIR})
endif()
