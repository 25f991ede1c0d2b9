find_package(Lockstep REQUIRED)

add_executable(embedded embedded.cpp)
target_link_libraries(embedded PRIVATE Lockstep::train)
