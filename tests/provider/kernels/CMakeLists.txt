tensorbus_add_test(disk_cache_test SOURCES disk_cache_test.cpp USES tensorbus_disk_cache)

if(NOT TARGET tensorbus_provider_cuda)
  return()
endif()

# Shared, since every kernel that is compiled for the host links it.
add_library(host_hardware SHARED EXCLUDE_FROM_ALL hardware.cpp)
set_target_properties(host_hardware PROPERTIES
  CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN OFF)
target_include_directories(host_hardware PRIVATE ${PROJECT_SOURCE_DIR}/plugins/provider)
target_compile_options(host_hardware PRIVATE -O2)
target_link_libraries(host_hardware PRIVATE cuda_on_host)

add_library(fake_cuda OBJECT EXCLUDE_FROM_ALL fake_libraries.cpp fake_runtime.cpp)
target_compile_definitions(fake_cuda PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  HARDWARE_LIBRARY="$<TARGET_FILE:host_hardware>")
target_link_libraries(fake_cuda PUBLIC tensorbus_provider_cuda host_hardware ${CMAKE_DL_LIBS})

add_library(kernel_samples STATIC EXCLUDE_FROM_ALL plans.cpp samples.cpp)
target_link_libraries(kernel_samples PUBLIC tensorbus_planner)

# These run twice: on the stand-in for CUDA, and on a real GPU.
add_library(kernel_tests OBJECT EXCLUDE_FROM_ALL kernels_test.cpp)
target_link_libraries(kernel_tests PUBLIC kernel_samples tensorbus_provider_cuda GTest::gtest)

tensorbus_add_test(kernels_test SOURCES program_test.cpp
  USES kernel_tests tensorbus_provider_cuda fake_cuda)
tensorbus_add_test(kernels_gpu_test
  USES kernel_tests tensorbus_provider_cuda tensorbus_provider_nvidia LABEL gpu)
tensorbus_add_test(nvrtc_test SOURCES nvrtc_test.cpp
  USES kernel_samples tensorbus_provider_cuda tensorbus_provider_nvidia)

# The real provider on the stand-in, which the long tests give whole models.
add_library(generated_provider MODULE EXCLUDE_FROM_ALL)
target_link_libraries(generated_provider PRIVATE tensorbus_provider_core tensorbus_provider_cuda fake_cuda)
add_dependencies(tests generated_provider)
