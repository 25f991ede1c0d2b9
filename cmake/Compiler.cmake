# Language level, optimisation and ccache.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# One code model for libraries and programs, so that they can share precompiled headers.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  # The hot loops are explicit SIMD; -O3 only makes the build slower.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Release flags" FORCE)
endif()

set(LOCKSTEP_COMPILE_OPTIONS -Wall -Wextra -Wno-missing-field-initializers)
if(LOCKSTEP_WARNINGS_AS_ERRORS)
  list(APPEND LOCKSTEP_COMPILE_OPTIONS -Werror)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND LOCKSTEP_COMPILE_OPTIONS -Wno-restrict -Wno-stringop-overflow -Wno-array-bounds) # They misfire inside std::string.
endif()

find_program(LOCKSTEP_CCACHE ccache)
if(LOCKSTEP_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # A conda Clang finds its environment's headers without a flag, so ccache would take one environment for another.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${LOCKSTEP_CCACHE} namespace=${CMAKE_CXX_COMPILER} base_dir=${PROJECT_SOURCE_DIR} hash_dir=false depend_mode=true
      sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
  list(APPEND LOCKSTEP_COMPILE_OPTIONS "SHELL:-Xclang -fno-pch-timestamp")
  if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER
        ${LOCKSTEP_CCACHE} namespace=${CMAKE_CXX_COMPILER} base_dir=${PROJECT_SOURCE_DIR} hash_dir=false)
  endif()
endif()

set(LOCKSTEP_COMPILER_WRAPPER "" CACHE STRING "A command that is given each C++ compiler command to run, ccache included")
list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER ${LOCKSTEP_COMPILER_WRAPPER})
