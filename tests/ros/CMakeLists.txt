add_executable(ros_transcode EXCLUDE_FROM_ALL transcode.cpp)
target_include_directories(ros_transcode PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(ros_transcode PRIVATE tensorbus_ros tensorbus)
add_dependencies(tests ros_transcode)

# Declared in every build, so that they are linted; they are built only with libFuzzer.
foreach(name decode_fuzzer mcap_fuzzer fuzz_seeds)
  add_library(${name}_objects OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name}_objects PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_objects PUBLIC tensorbus_recording)
  if(TENSORBUS_SANITIZE MATCHES "fuzzer")
    add_executable(${name} EXCLUDE_FROM_ALL)
    target_link_libraries(${name}
      PRIVATE ${name}_objects tensorbus_recording tensorbus_ros tensorbus_internals)
    if(name MATCHES "fuzzer")
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    endif()
  endif()
endforeach()
