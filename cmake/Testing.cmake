# Test and benchmark programs. They are left out of `all`, so that installing does not build them.

enable_testing()
include(GoogleTest)
add_custom_target(tests)
add_custom_target(benchmarks)

tensorbus_locate(gtest gtest_root)
find_package(GTest CONFIG QUIET PATHS ${gtest_root} NO_DEFAULT_PATH)
if(NOT GTest_FOUND)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  add_subdirectory(${gtest_root} ${PROJECT_BINARY_DIR}/gtest EXCLUDE_FROM_ALL SYSTEM)
endif()

# tensorbus_add_test(<name> SOURCES <file>... [USES <target>...] [LABEL <label>])
function(tensorbus_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL" "SOURCES;USES")
  if(NOT test_LABEL)
    set(test_LABEL host)
  endif()
  add_executable(${name} EXCLUDE_FROM_ALL ${test_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${test_USES} GTest::gtest_main)
  add_dependencies(tests ${name})
  gtest_discover_tests(${name}
    TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${test_LABEL} TIMEOUT 120 ENVIRONMENT ORT_DISABLE_TELEMETRY=1)
endfunction()

# tensorbus_add_benchmark(<name> SOURCES <file>... [USES <target>...])
function(tensorbus_add_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 benchmark "" "" "SOURCES;USES")
  add_executable(${name} EXCLUDE_FROM_ALL ${benchmark_SOURCES})
  target_link_libraries(${name} PRIVATE ${benchmark_USES})
  add_dependencies(benchmarks ${name})
endfunction()
