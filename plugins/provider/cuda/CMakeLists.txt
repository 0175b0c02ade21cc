# NVIDIA's wheels come before the toolkit. A process holds one cuDNN, and PyTorch, if it is imported
# after the provider is loaded, insists on the one that it came with.
if(SKBUILD)
  set(python ${Python_EXECUTABLE})
endif()
find_program(python NAMES python3 python NO_CACHE)
execute_process(COMMAND ${python} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE wheel_roots ERROR_QUIET)
set(cuda_major ${CUDAToolkit_VERSION_MAJOR})
set(prefixes "")
foreach(root IN LISTS wheel_roots)
  file(GLOB cudnn_wheel ${root}/../nvidia_cudnn_cu${cuda_major}-*)
  if(cudnn_wheel)
    list(APPEND prefixes ${root}/cudnn ${root}/cu${cuda_major} ${root}/cublas ${root}/cuda_nvrtc)
  endif()
endforeach()
list(APPEND prefixes ${CUDAToolkit_LIBRARY_DIR}/..)

# By their versioned names, since the wheels have no others.
find_library(cudnn libcudnn.so.9 HINTS ${prefixes} PATH_SUFFIXES lib lib64 NO_CACHE)
find_library(cublas libcublasLt.so.${cuda_major} HINTS ${prefixes} PATH_SUFFIXES lib lib64 NO_CACHE)
find_library(nvrtc libnvrtc.so.${cuda_major} HINTS ${prefixes} PATH_SUFFIXES lib lib64 NO_CACHE)
find_path(nvrtc_include nvrtc.h HINTS ${prefixes} PATH_SUFFIXES include NO_CACHE)
find_path(cudnn_include cudnn_graph.h HINTS ${prefixes} PATH_SUFFIXES include NO_CACHE)
find_path(cublas_include cublasLt.h HINTS ${prefixes} PATH_SUFFIXES include NO_CACHE)
if(NOT (cudnn AND cublas AND nvrtc AND cudnn_include AND cublas_include AND nvrtc_include)
    OR CUDAToolkit_VERSION VERSION_LESS 12.5)
  message(STATUS "Building without the execution provider: it needs CUDA 12.5 or later, cuDNN 9, "
    "cuBLAS and NVRTC. `pip install nvidia-cudnn-cu${cuda_major}` brings the first two libraries.")
  return()
endif()
message(STATUS "Building the execution provider with ${cudnn}")

# All that needs only CUDA's runtime and driver. The tests link it with stand-ins for those too.
add_library(tensorbus_provider_cuda OBJECT EXCLUDE_FROM_ALL
  capture.cpp
  compiler.cpp
  context.cpp
  device.cpp
  driver.cpp
  instance.cpp
  launcher.cpp
  memory_pool.cpp
  own_kernel.cpp
  program.cpp
  questions.cpp
  scope.cpp
  task.cpp
  trials.cpp
  tuner.cpp)
target_compile_definitions(tensorbus_provider_cuda PRIVATE TENSORBUS_VERSION="${PROJECT_VERSION}")
target_include_directories(tensorbus_provider_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(tensorbus_provider_cuda PUBLIC tensorbus_kernels tensorbus_disk_cache Threads::Threads)

# NVIDIA's libraries.
add_library(tensorbus_provider_nvidia OBJECT EXCLUDE_FROM_ALL
  cublas.cpp cudnn.cpp cudnn_operations.cpp nvrtc.cpp)
target_include_directories(tensorbus_provider_nvidia SYSTEM PRIVATE ${cudnn_include})
# Searched last: a wheel's folder also holds the runtime's headers, of another version than nvcc's.
target_compile_options(tensorbus_provider_nvidia
  PRIVATE -idirafter${cublas_include} -idirafter${nvrtc_include})
target_link_libraries(tensorbus_provider_nvidia
  PUBLIC tensorbus_provider_cuda ${cudnn} ${cublas} ${nvrtc} CUDA::cudart_static)

add_library(tensorbus_provider MODULE)
target_link_libraries(tensorbus_provider
  PRIVATE tensorbus_provider_core tensorbus_provider_cuda tensorbus_provider_nvidia)

# In a wheel this library is site-packages/tensorbus/lib/, so NVIDIA's are two folders up.
set(wheels $ORIGIN/../../nvidia)
set_target_properties(tensorbus_provider PROPERTIES
  INSTALL_RPATH "${wheels}/cudnn/lib;${wheels}/cu${cuda_major}/lib;${wheels}/cublas/lib;${wheels}/cuda_nvrtc/lib"
  INSTALL_RPATH_USE_LINK_PATH ON)
# Those of a wheel's build lie in a temporary folder, which anybody could make again later.
if(SKBUILD_STATE STREQUAL "wheel" AND cudnn MATCHES "/nvidia/cudnn/lib/")
  set_target_properties(tensorbus_provider PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
install(TARGETS tensorbus_provider LIBRARY DESTINATION lib)
