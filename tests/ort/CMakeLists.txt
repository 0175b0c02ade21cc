# `onnxruntime_wheel` is the library of Python's package, as an application's own ONNX Runtime, and
# `test_models` the folder that tests/serve/models.py writes.
find_program(Python_EXECUTABLE python3 REQUIRED)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "import runpy, sys, onnx; print(runpy.run_path(sys.argv[1])['find_library']() or '')"
    ${PROJECT_SOURCE_DIR}/python/tensorbus/_onnxruntime.py
  OUTPUT_VARIABLE wheel_library OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT wheel_library)
  message(WARNING "${Python_EXECUTABLE} lacks onnx or onnxruntime: leaving out the C++ tests of models")
  return()
endif()
# The wheel has no file by the name that the loader asks for.
set(linked_library ${PROJECT_BINARY_DIR}/onnxruntime/lib/libonnxruntime.so.1)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/onnxruntime/lib)
file(CREATE_LINK ${wheel_library} ${linked_library} SYMBOLIC)
get_target_property(headers deps::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
file(CREATE_LINK ${headers} ${PROJECT_BINARY_DIR}/onnxruntime/include SYMBOLIC)
add_library(onnxruntime_wheel SHARED IMPORTED GLOBAL)
set_target_properties(onnxruntime_wheel PROPERTIES IMPORTED_LOCATION ${linked_library})
target_link_libraries(onnxruntime_wheel INTERFACE deps::onnxruntime)

set(models ${PROJECT_BINARY_DIR}/models)
set(script ${PROJECT_SOURCE_DIR}/tests/serve/models.py)
add_custom_command(OUTPUT ${models}/double.onnx
  COMMAND ${Python_EXECUTABLE} ${script} ${models} DEPENDS ${script})
add_custom_target(write_test_models DEPENDS ${models}/double.onnx)
add_library(test_models INTERFACE)
target_compile_definitions(test_models INTERFACE TEST_MODELS="${models}/")
add_dependencies(test_models write_test_models)

# These run twice: on the simulated GPU, and on a real one.
add_library(conversion_tests OBJECT EXCLUDE_FROM_ALL conversions_test.cpp)
target_link_libraries(conversion_tests PUBLIC test_support test_models onnxruntime_wheel)
tensorbus_add_test(ort_test SOURCES ros_test.cpp USES conversion_tests kernels_simulated)
if(TENSORBUS_HAS_CUDA)
  tensorbus_add_test(ort_gpu_test USES conversion_tests kernels_cuda LABEL gpu)
endif()

# The header is generated now, not at build time, so that the linter finds it.
find_program(TENSORBUS_ROSIDL rosidl)
find_path(TENSORBUS_ROSIDL_CPP rosidl_runtime_cpp/bounded_vector.hpp PATH_SUFFIXES rosidl_runtime_cpp)
find_path(TENSORBUS_ROSIDL_C rosidl_runtime_c/message_initialization.h PATH_SUFFIXES rosidl_runtime_c)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/rosidl)
set(header ${generated}/tensor_msgs/msg/experimental_tensor.hpp)
if(TENSORBUS_ROSIDL AND TENSORBUS_ROSIDL_CPP AND TENSORBUS_ROSIDL_C AND NOT EXISTS ${header})
  cmake_path(GET TENSORBUS_ROSIDL PARENT_PATH tools)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --modify AMENT_PREFIX_PATH=path_list_append:${tools}/..
      ${TENSORBUS_ROSIDL} generate --type cpp --output-path ${generated}/tensor_msgs
      tensor_msgs ${CMAKE_CURRENT_SOURCE_DIR}/tensor_msgs:msg/ExperimentalTensor.msg
    OUTPUT_QUIET)
endif()
if(EXISTS ${header})
  target_compile_definitions(ort_test PRIVATE HAS_ROSIDL)
  target_include_directories(ort_test SYSTEM
    PRIVATE ${generated} ${TENSORBUS_ROSIDL_CPP} ${TENSORBUS_ROSIDL_C})
endif()

add_executable(ort_peer EXCLUDE_FROM_ALL peer.cpp)
target_link_libraries(ort_peer PRIVATE tensorbus onnxruntime_wheel)
add_dependencies(tests ort_peer)

# The tests build the examples as an outside project. They are declared here so that they are linted.
add_library(examples OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/cpp/model_node.cpp ${PROJECT_SOURCE_DIR}/examples/cpp/own_session.cpp)
target_link_libraries(examples PRIVATE tensorbus deps::onnxruntime)
