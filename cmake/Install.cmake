# cmake --install and CPack: the program, recipes, job scripts, and the package that find_package(Lockstep) loads.
set(layers plain torch core formats imaging data_hdf5 report device comm ops nn weights graph data family train predict bench app
           classification segmentation points volume forecasting fields)
foreach(layer IN LISTS layers)
  set_target_properties(lockstep_${layer} PROPERTIES EXPORT_NAME ${layer})
endforeach()
list(TRANSFORM layers PREPEND lockstep_)
if(TARGET gpu_kernels)
  list(APPEND layers gpu_kernels)
endif()
install(TARGETS ${layers} EXPORT Lockstep ARCHIVE DESTINATION lib/lockstep)
install(EXPORT Lockstep NAMESPACE Lockstep:: FILE LockstepTargets.cmake DESTINATION lib/cmake/Lockstep)
install(CODE "set(LOCKSTEP_SOURCE_DIR [[${PROJECT_SOURCE_DIR}]])")
install(SCRIPT cmake/InstallHeaders.cmake)

include(CMakePackageConfigHelpers)
configure_file(cmake/LockstepConfig.cmake.in LockstepConfig.cmake @ONLY)
write_basic_package_version_file(LockstepConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/LockstepConfig.cmake ${PROJECT_BINARY_DIR}/LockstepConfigVersion.cmake
              cmake/Dependencies.cmake DESTINATION lib/cmake/Lockstep)

# On another machine, the installed jobs/setup.sh makes `env` a link to the libraries.
# The build has the same search path as the installation. Otherwise CMake would pad it with empty entries, each of which
# stands for the working folder.
function(_lockstep_search_in target folders)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${folders};${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON
                                             BUILD_WITH_INSTALL_RPATH ON)
endfunction()
_lockstep_search_in(trainer "$ORIGIN/../lib;$ORIGIN/../env/lib")
_lockstep_search_in(lockstep-shield "$ORIGIN/../env/lib")
install(TARGETS trainer lockstep-shield DESTINATION bin)
if(TARGET lockstep_parquet)
  _lockstep_search_in(lockstep_parquet "$ORIGIN/../env/lib")
  install(TARGETS lockstep_parquet DESTINATION lib)
endif()

set(LOCKSTEP_ENV "" CACHE PATH "The conda environment of jobs/setup.sh, if it made this build")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/built-with CONTENT "${LOCKSTEP_ENV}\n")
install(DIRECTORY config docs examples jobs python DESTINATION share/lockstep USE_SOURCE_PERMISSIONS
        PATTERN "bundle*" EXCLUDE PATTERN "__pycache__" EXCLUDE)
install(FILES LICENSE README.md environment.yml ${PROJECT_BINARY_DIR}/built-with DESTINATION share/lockstep)
install(FILES ${PROJECT_BINARY_DIR}/cuda-version ${PROJECT_BINARY_DIR}/mpi-source DESTINATION share/lockstep OPTIONAL)

set(CPACK_GENERATOR TGZ)
string(TOLOWER "lockstep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_PACKAGE_FILE_NAME)
include(CPack)
