cmake_minimum_required(VERSION 3.25)
project(Regression LANGUAGES CXX)
find_package(Lockstep REQUIRED)

add_executable(regression_trainer regression.cpp)
target_link_libraries(regression_trainer PRIVATE Lockstep::app)
