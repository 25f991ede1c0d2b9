# Compiles the version and the git commit into a target. Also runs as a script at every build.
if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS ${SOURCE}/.git AND EXISTS ${SOURCE}/bundled/commit)
    file(STRINGS ${SOURCE}/bundled/commit commit)
  elseif(NOT commit)
    set(commit unknown)
  endif()
  file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "lib/core/version.h"
const char* lockstep::version() { return "@VERSION@"; }
const char* lockstep::commit() { return "@commit@"; }
]])
  return()
endif()

function(lockstep_add_version target)
  set(output ${PROJECT_BINARY_DIR}/version.cpp)
  add_custom_target(lockstep_version BYPRODUCTS ${output} COMMENT "Reading the commit"
                    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${output}
                            -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
