# An initial cache (cmake -C) that builds with the libraries of an unpacked bundle, and none of the node's.
get_filename_component(bundled ${CMAKE_CURRENT_LIST_DIR}/../bundled ABSOLUTE)
set(CMAKE_PREFIX_PATH ${bundled} CACHE PATH "")
# The libraries need their own libstdc++, which is newer than that of most compilers.
set(CMAKE_EXE_LINKER_FLAGS "-L${bundled}/lib -Wl,-rpath,${bundled}/lib" CACHE STRING "")
set(CMAKE_CUDA_HOST_COMPILER g++ CACHE STRING "")
set(CMAKE_DISABLE_FIND_PACKAGE_dnnl ON CACHE BOOL "")

# The compiler wrappers of MPI and HDF5 hold the paths of the machine that made the bundle, so it has neither.
set(MPI_SKIP_COMPILER_WRAPPER ON CACHE BOOL "")
set(MPI_C_HEADER_DIR ${bundled}/include CACHE PATH "")
set(MPI_C_LIB_NAMES mpi CACHE STRING "")
set(MPI_mpi_LIBRARY ${bundled}/lib/libmpi.so CACHE FILEPATH "")
set(HDF5_ROOT ${bundled} CACHE PATH "")
