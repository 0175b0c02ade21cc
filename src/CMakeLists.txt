add_subdirectory(tensor)
add_subdirectory(memory)
add_subdirectory(bus)
add_subdirectory(vision)
add_subdirectory(serve)

# All parts make one shared library, so that everything in a process shares one state.
get_property(parts GLOBAL PROPERTY TENSORBUS_PARTS)
add_library(tensorbus SHARED)
add_library(tensorbus::tensorbus ALIAS tensorbus)
target_link_libraries(tensorbus PRIVATE ${parts} PUBLIC deps::dlpack)
target_include_directories(tensorbus PUBLIC ${PROJECT_SOURCE_DIR}/include)
# Its threads run until the process ends, so it must never be unloaded.
target_link_options(tensorbus PRIVATE LINKER:-z,nodelete)
target_link_options(tensorbus PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS tensorbus LIBRARY DESTINATION lib)

# The bus and what lies under it, with their internals visible, for tests.
add_library(tensorbus_internals STATIC EXCLUDE_FROM_ALL)
target_link_libraries(tensorbus_internals PUBLIC tensorbus_bus tensorbus_memory tensorbus_tensor)

add_subdirectory(ros)
add_subdirectory(cli)
