cmake_minimum_required(VERSION 3.25)
project(tensorbus VERSION 0.1.0 LANGUAGES CXX)

option(TENSORBUS_TESTS "Build the tests and benchmarks (the targets `tests` and `benchmarks`)" OFF)
option(TENSORBUS_PYTHON "Build the Python extension" ${SKBUILD})
option(TENSORBUS_WERROR "Treat compiler warnings as errors" OFF)
set(TENSORBUS_CUDA AUTO CACHE STRING "Build the CUDA plugins: ON, OFF, or AUTO (if nvcc is found)")
set(TENSORBUS_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(BuildSettings)
include(Dependencies)
include(Parts)
include(Cuda)

if(TENSORBUS_TESTS)
  include(Testing)
endif()

add_subdirectory(src)
if(TENSORBUS_TESTS)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
