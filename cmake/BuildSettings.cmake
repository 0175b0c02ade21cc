# Compiler settings and the layout of the build tree, for every target.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "tensorbus needs Linux: it is built on memfd, epoll and descriptor passing.")
endif()

# colcon names no build type, and neither do most people.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree is laid out like an install, so plugins are found the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>")
# GCC 12 and 13 report overlaps and overflows that cannot happen inside std::string and std::vector.
add_compile_options(
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-stringop-overflow;-Wno-array-bounds>")
if(TENSORBUS_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()
if(TENSORBUS_SANITIZE)
  add_compile_options(-fsanitize=${TENSORBUS_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TENSORBUS_SANITIZE})
endif()

# tensorbus_precompile(<target> [<further header>...])
function(tensorbus_precompile target)
  if(TENSORBUS_SANITIZE)
    target_precompile_headers(${target}
      PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/standard_headers.hpp ${ARGN})
  endif()
endfunction()

# tensorbus_export_entry_point(<module>)
function(tensorbus_export_entry_point target)
  target_link_options(${target}
    PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/module_exports.map)
endfunction()

find_program(TENSORBUS_CCACHE ccache)
if(TENSORBUS_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TENSORBUS_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${TENSORBUS_CCACHE})
endif()

find_package(Threads REQUIRED)
