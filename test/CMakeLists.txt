# Few programs, because each link against LibTorch takes its time. The Python tests drive all but the first.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
lockstep_program(unit_tests TORCH SOURCES ${unit_sources} LAYERS classification segmentation points volume forecasting USES doctest::doctest hwy::hwy JPEG::JPEG)

lockstep_library(test_families TORCH DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/families EXCLUDE main.cpp LAYERS classification segmentation points volume forecasting)
lockstep_program(test_trainer TORCH SOURCES families/main.cpp LAYERS app test_families)

# Its own gpu.h functions and its own build of the NCCL communicator take the place of those in the libraries.
file(GLOB simulation_sources CONFIGURE_DEPENDS simulated_gpu/*.cpp)
lockstep_program(simulated_trainer TORCH SOURCES ${simulation_sources} ../lib/comm/nccl_communicator.cpp
                 LAYERS app test_families USES MPI::MPI_C)
target_include_directories(simulated_trainer PRIVATE simulated_gpu)
