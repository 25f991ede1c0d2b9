# lockstep_library() and lockstep_program(), and the two precompiled headers that all targets share:
# `plain` for the layers that must not see torch, `torch` for the rest.

add_library(lockstep_plain INTERFACE)
target_include_directories(lockstep_plain INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/lockstep>)
target_compile_features(lockstep_plain INTERFACE cxx_std_20)
target_link_libraries(lockstep_plain INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# MPI may add this flag, and a precompiled header is refused under other flags than its own.
target_compile_options(lockstep_plain INTERFACE -pthread)
# LibTorch is built with GCC, and newer Clangs give templates such as const_data_ptr<T>() other symbols.
target_compile_options(lockstep_plain INTERFACE
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>")

# PyTorch's wheels bring their own headers of fmt and oneDNN. Those of the libraries that we link must come first.
function(_lockstep_prefer_headers library folder)
  get_target_property(includes ${library} INTERFACE_INCLUDE_DIRECTORIES)
  list(GET includes 0 include)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
  file(CREATE_LINK ${include}/${folder} ${PROJECT_BINARY_DIR}/include/${folder} SYMBOLIC)
endfunction()
_lockstep_prefer_headers(fmt::fmt fmt)
if(dnnl_FOUND)
  _lockstep_prefer_headers(DNNL::dnnl oneapi)
endif()
target_include_directories(lockstep_plain SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)

add_library(lockstep_torch INTERFACE)
# at::parallel_for is inline, and silently serial in code that is compiled without OpenMP.
target_link_libraries(lockstep_torch INTERFACE lockstep_plain torch OpenMP::OpenMP_CXX)
# PyTorch's wheels export parts of a static libstdc++, whose std::filesystem::remove_all crashes. The real one goes first.
target_link_options(lockstep_torch INTERFACE "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")

foreach(kind plain torch)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${kind}_pch.cpp CONTENT "")
  add_library(lockstep_${kind}_pch OBJECT ${PROJECT_BINARY_DIR}/${kind}_pch.cpp)
  target_link_libraries(lockstep_${kind}_pch PRIVATE lockstep_${kind})
  target_compile_options(lockstep_${kind}_pch PRIVATE ${LOCKSTEP_COMPILE_OPTIONS})
  target_precompile_headers(lockstep_${kind}_pch PRIVATE <algorithm> <chrono> <filesystem> <functional> <map> <mutex>
                            <span> <thread> <cmake/common_templates.h>)
endforeach()
target_precompile_headers(lockstep_torch_pch PRIVATE <ATen/ATen.h> <torch/autograd.h> <torch/nn/module.h>)

function(_lockstep_configure target)
  cmake_parse_arguments(arg "TORCH" "DIRECTORY" "SOURCES;EXCLUDE;LAYERS;USES" ${ARGN})
  if(arg_DIRECTORY)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS ${arg_DIRECTORY}/*.cpp)
  endif()
  foreach(name IN LISTS arg_EXCLUDE)
    list(FILTER arg_SOURCES EXCLUDE REGEX "/${name}$")
  endforeach()
  set(kind plain)
  if(arg_TORCH)
    set(kind torch)
  endif()
  list(TRANSFORM arg_LAYERS PREPEND lockstep_)
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_link_libraries(${target} PUBLIC lockstep_${kind} ${arg_LAYERS} PRIVATE ${arg_USES})
  target_compile_options(${target} PRIVATE ${LOCKSTEP_COMPILE_OPTIONS})
  target_precompile_headers(${target} REUSE_FROM lockstep_${kind}_pch)

  # Highway includes a kernel file once for each instruction set; the big header would only slow that down.
  list(FILTER arg_SOURCES INCLUDE REGEX "_simd\\.cpp$")
  if(arg_SOURCES)
    set_source_files_properties(${arg_SOURCES} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

# lockstep_library(NAME [TORCH] DIRECTORY dir [EXCLUDE file...] [LAYERS lower...] [USES library...])
function(lockstep_library name)
  add_library(lockstep_${name} STATIC)
  set_target_properties(lockstep_${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
  _lockstep_configure(lockstep_${name} ${ARGN})
endfunction()

# lockstep_program(NAME [TORCH] SOURCES file... [LAYERS lower...] [USES library...])
function(lockstep_program name)
  add_executable(${name})
  _lockstep_configure(${name} ${ARGN})
  if(TARGET lockstep_parquet)
    add_dependencies(${name} lockstep_parquet)
  endif()
endfunction()
