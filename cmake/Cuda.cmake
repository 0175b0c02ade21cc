# Decides whether the CUDA plugins are built, and sets TENSORBUS_HAS_CUDA.

set(TENSORBUS_HAS_CUDA OFF)
if(NOT TENSORBUS_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  if(NOT TENSORBUS_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR
      "TENSORBUS_CUDA is on, but there is no CUDA compiler. Put nvcc on the PATH, or set CUDACXX.")
  endif()
  message(STATUS "No CUDA compiler found: building without the CUDA plugins")
  return()
endif()

# Machine code for Turing, Ampere (with Ada and Orin) and Hopper; later GPUs compile the PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU architectures to build for")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
# CMake 3.25.0 and 3.25.1 do not know nvcc's flag for C++20.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
find_package(CUDAToolkit REQUIRED)
set(TENSORBUS_HAS_CUDA ON)
