cmake_minimum_required(VERSION 3.25)
project(Lockstep VERSION 0.1.0 LANGUAGES C CXX)

option(LOCKSTEP_TESTS "Build the test programs, if doctest is there" ON)
option(LOCKSTEP_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
include(cmake/Version.cmake)

# From the bottom layer up; docs/architecture.md has the table.
lockstep_library(core DIRECTORY lib/core USES yaml-cpp::yaml-cpp xxHash::xxhash)
lockstep_library(formats DIRECTORY lib/formats LAYERS core USES JPEG::JPEG PNG::PNG ZLIB::ZLIB)
lockstep_library(imaging DIRECTORY lib/imaging LAYERS formats USES hwy::hwy)
lockstep_library(data_hdf5 DIRECTORY data_hdf5 LAYERS core USES HDF5::HDF5)
lockstep_library(report DIRECTORY lib/report LAYERS core)

lockstep_library(device TORCH DIRECTORY lib/device LAYERS core)
lockstep_library(comm TORCH DIRECTORY lib/comm LAYERS core USES MPI::MPI_C)
if(dnnl_FOUND)
  lockstep_library(ops TORCH DIRECTORY lib/ops EXCLUDE no_onednn.cpp LAYERS core USES hwy::hwy DNNL::dnnl)
else()
  lockstep_library(ops TORCH DIRECTORY lib/ops EXCLUDE onednn.cpp LAYERS core USES hwy::hwy)
endif()
lockstep_library(nn TORCH DIRECTORY lib/nn LAYERS ops)
lockstep_library(weights TORCH DIRECTORY lib/weights LAYERS core)
lockstep_library(data TORCH DIRECTORY lib/data LAYERS comm device data_hdf5 report)
lockstep_library(train TORCH DIRECTORY lib/train LAYERS data weights nn)
lockstep_library(bench TORCH DIRECTORY lib/bench LAYERS train)
lockstep_library(classification TORCH DIRECTORY lib/families/classification LAYERS train imaging)
lockstep_library(app TORCH DIRECTORY app EXCLUDE main.cpp LAYERS bench formats USES Boost::program_options)
lockstep_add_version(lockstep_core)

lockstep_program(trainer TORCH SOURCES app/main.cpp LAYERS app classification)

if(LOCKSTEP_TESTS AND doctest_FOUND)
  add_subdirectory(test)
endif()
