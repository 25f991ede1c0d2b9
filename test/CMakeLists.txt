# Few programs, because each link against LibTorch takes its time. The Python tests drive all but the first.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
lockstep_program(unit_tests TORCH SOURCES ${unit_sources} LAYERS bench classification segmentation points volume forecasting fields USES doctest::doctest hwy::hwy JPEG::JPEG)

# The tests of the kernels alone, which are few enough to cross-compile and to run under an emulator.
set(kernel_test_sources main bf16_test modern_layers_test ops_test photometric_test rows_test)
list(TRANSFORM kernel_test_sources REPLACE "(.+)" "unit/\\1.cpp")
lockstep_program(kernel_tests TORCH SOURCES ${kernel_test_sources} LAYERS nn imaging USES doctest::doctest hwy::hwy)
set_target_properties(kernel_tests PROPERTIES EXCLUDE_FROM_ALL ON)

lockstep_library(test_families TORCH DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/families EXCLUDE main.cpp LAYERS classification segmentation points volume forecasting fields)
lockstep_program(test_trainer TORCH SOURCES families/main.cpp ../app/early_heap.cpp LAYERS app test_families)

# The simulation's gpu.h functions, NCCL communicator and kernels take the place of those in the libraries.
find_package(Boost CONFIG QUIET COMPONENTS context)
if(TARGET Boost::context)
  file(GLOB simulation_sources CONFIGURE_DEPENDS simulated_gpu/*.cpp)
  add_library(simulation OBJECT)
  _lockstep_configure(simulation TORCH SOURCES ${simulation_sources} ../lib/comm/nccl_communicator.cpp ${gpu_kernel_sources}
                      EXCLUDE main.cpp LAYERS comm USES MPI::MPI_C Boost::context)
  target_include_directories(simulation PRIVATE simulated_gpu simulated_gpu/cuda)
  # GCC does not know `#pragma unroll`. Device code may read any memory as a Pack.
  set_source_files_properties(${gpu_kernel_sources} PROPERTIES LANGUAGE CXX SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_OPTIONS "-fsanitize=alignment;-fno-strict-aliasing;-Wno-unknown-pragmas;-Wno-pass-failed")
  lockstep_program(simulated_trainer TORCH SOURCES simulated_gpu/main.cpp ../app/early_heap.cpp LAYERS app test_families USES simulation)
  lockstep_program(simulated_kernel_tests TORCH SOURCES gpu/kernels/parity.cpp gpu/kernels/precision.cpp gpu/kernels/on_fibres.cpp
                   gpu/kernels/counted_work.cpp unit/main.cpp LAYERS train USES simulation doctest::doctest)
else()
  message(STATUS "Boost.Context not found: the tests on the simulated GPU are not built")
endif()
if(LOCKSTEP_CUDA)
  lockstep_program(gpu_kernel_tests TORCH SOURCES gpu/kernels/parity.cpp gpu/kernels/precision.cpp gpu/kernels/on_gpu.cpp unit/main.cpp
                   LAYERS train USES doctest::doctest)
endif()

find_package(rapidcheck CONFIG QUIET)
if(rapidcheck_FOUND)
  target_sources(unit_tests PRIVATE properties/properties_test.cpp)
  target_link_libraries(unit_tests PRIVATE rapidcheck)
endif()

# The parsers once more, with sanitizers; these objects take the place of those in the libraries. test/fuzz/run.py runs it.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  file(GLOB parsers CONFIGURE_DEPENDS ../lib/formats/*.cpp)
  list(FILTER parsers EXCLUDE REGEX "(parquet|writer).*\\.cpp$")
  file(GLOB_RECURSE graph_sources CONFIGURE_DEPENDS ../lib/graph/*.cpp)
  list(APPEND parsers ${graph_sources})
  foreach(name weights/zip_records core/config core/text data/class_list data/split_sources ../data_hdf5/format weights/pickle weights/safetensors weights/torch_file
               family/translation report/scaling families/classification/reference
               families/classification/import/image_list families/classification/import/list_file
               families/classification/score/predicted_table data/readable_names
               families/forecasting/import/argoverse1
               families/forecasting/import/argoverse2 families/forecasting/import/vector_map
               families/forecasting/lane_map families/forecasting/scene families/points/import/clouds
               families/segmentation/import/class_table families/segmentation/import/flair
               families/volume/import/cases families/volume/import/decathlon)
    list(APPEND parsers ../lib/${name}.cpp)
  endforeach()
  add_executable(fuzz EXCLUDE_FROM_ALL fuzz/fuzz.cpp ${parsers})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_compile_options(fuzz PRIVATE ${sanitizers} -O1 -g1)
  # The shared precompiled header has other flags. The fuzzer's own file does without, so that clang-tidy needs no build of it.
  target_compile_options(fuzz PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  target_precompile_headers(fuzz PRIVATE <cmake/common_templates.h> <ATen/ATen.h> <torch/nn/module.h>)
  set_source_files_properties(fuzz/fuzz.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_link_options(fuzz PRIVATE ${sanitizers})
  target_link_libraries(fuzz PRIVATE lockstep_classification lockstep_segmentation lockstep_points lockstep_volume
                                     lockstep_forecasting lockstep_fields)
endif()
