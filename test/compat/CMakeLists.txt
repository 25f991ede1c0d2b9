# A project of its own, which the tests in this folder build against an installed package.
cmake_minimum_required(VERSION 3.25)
project(Compat LANGUAGES C CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# These programs were written for release 089d0d6, and stand for users' code. Never change them to suit the library.
add_subdirectory(frozen/regression)
add_subdirectory(frozen/embedded)

# This target is never built: test_headers.py compiles each header with its flags. Some released headers include
# libraries that the Lockstep targets link privately.
find_package(Lockstep REQUIRED)
file(TOUCH ${PROJECT_BINARY_DIR}/header_flags.cpp)
add_library(header_flags OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/header_flags.cpp)
target_link_libraries(header_flags PRIVATE Lockstep::app MPI::MPI_C HDF5::HDF5 hwy::hwy JPEG::JPEG TIFF::TIFF)
