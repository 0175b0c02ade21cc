# tensorbus_add_part(<name> SOURCES <file>... [USES <target>...])
#
# One part of the library: the objects `tensorbus_<name>`, which may include only what USES names.
function(tensorbus_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;USES")
  add_library(tensorbus_${name} OBJECT ${part_SOURCES})
  target_include_directories(tensorbus_${name}
    PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(tensorbus_${name} PRIVATE TENSORBUS_VERSION="${PROJECT_VERSION}")
  target_link_libraries(tensorbus_${name} PUBLIC ${part_USES})
  tensorbus_precompile(tensorbus_${name})
  set_property(GLOBAL APPEND PROPERTY TENSORBUS_PARTS tensorbus_${name})
endfunction()
