# Two programs, because each link against LibTorch takes its time. The Python tests drive `trainer` and `test_trainer`.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
lockstep_program(unit_tests TORCH SOURCES ${unit_sources} LAYERS classification USES doctest::doctest hwy::hwy)

file(GLOB family_sources CONFIGURE_DEPENDS families/*.cpp)
lockstep_program(test_trainer TORCH SOURCES ${family_sources} LAYERS app classification)
