# Few programs, because each link against LibTorch takes its time. The Python tests drive all but the first.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
lockstep_program(unit_tests TORCH SOURCES ${unit_sources} LAYERS bench classification segmentation points volume forecasting USES doctest::doctest hwy::hwy JPEG::JPEG)

lockstep_library(test_families TORCH DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/families EXCLUDE main.cpp LAYERS classification segmentation points volume forecasting)
lockstep_program(test_trainer TORCH SOURCES families/main.cpp LAYERS app test_families)

# Its own gpu.h functions and its own build of the NCCL communicator take the place of those in the libraries.
file(GLOB simulation_sources CONFIGURE_DEPENDS simulated_gpu/*.cpp)
lockstep_program(simulated_trainer TORCH SOURCES ${simulation_sources} ../lib/comm/nccl_communicator.cpp
                 LAYERS app test_families USES MPI::MPI_C)
target_include_directories(simulated_trainer PRIVATE simulated_gpu)

find_package(rapidcheck CONFIG QUIET)
if(rapidcheck_FOUND)
  target_sources(unit_tests PRIVATE properties/properties_test.cpp)
  target_link_libraries(unit_tests PRIVATE rapidcheck)
endif()

# The parsers once more, with sanitizers; these objects take the place of those in the libraries. test/fuzz/run.py runs it.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  file(GLOB parsers CONFIGURE_DEPENDS ../lib/formats/*.cpp)
  list(FILTER parsers EXCLUDE REGEX "(parquet|writer).*\\.cpp$")
  foreach(name core/config core/text data/class_list data/split_sources ../data_hdf5/format weights/pickle weights/safetensors weights/torch_file
               family/translation report/scaling families/classification/reference
               families/classification/import/image_list families/forecasting/import/argoverse1
               families/forecasting/import/argoverse2 families/forecasting/import/vector_map
               families/forecasting/lane_map families/forecasting/scene families/points/import/clouds
               families/segmentation/import/class_table families/segmentation/import/flair
               families/volume/import/cases families/volume/import/decathlon)
    list(APPEND parsers ../lib/${name}.cpp)
  endforeach()
  add_executable(fuzz EXCLUDE_FROM_ALL fuzz/fuzz.cpp ${parsers})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_compile_options(fuzz PRIVATE ${sanitizers} -O1 -g1)
  target_link_options(fuzz PRIVATE ${sanitizers})
  target_link_libraries(fuzz PRIVATE lockstep_classification lockstep_segmentation lockstep_points lockstep_volume
                                     lockstep_forecasting)
endif()
