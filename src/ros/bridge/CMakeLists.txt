# The bridge is a module that `tensorbus bridge` loads, so that nothing else needs Cyclone DDS.

if(NOT TENSORBUS_BRIDGE)
  return()
endif()
# Messages cross as raw bytes, by an interface that differs between Cyclone's minor versions.
find_package(CycloneDDS 0.10 CONFIG QUIET)
if(NOT CycloneDDS_FOUND OR CycloneDDS_VERSION VERSION_GREATER_EQUAL 0.11)
  set(advice "It needs Cyclone DDS 0.10: install cyclonedds-dev, or source a ROS 2 that has it.")
  if(NOT TENSORBUS_BRIDGE STREQUAL "AUTO")
    message(FATAL_ERROR "TENSORBUS_BRIDGE is on, but the bridge cannot be built. ${advice}")
  endif()
  message(STATUS "Building without `tensorbus bridge`. ${advice}")
  return()
endif()

# ROS 2's conventions on DDS, which the benchmark's peer shares.
add_library(tensorbus_dds STATIC EXCLUDE_FROM_ALL
  dds.cpp endpoints.cpp interfaces.cpp network.cpp node.cpp notes.cpp raw_type.cpp security.cpp
  sockets.cpp watcher.cpp)
target_link_libraries(tensorbus_dds PUBLIC tensorbus_ros tensorbus CycloneDDS::ddsc)

add_library(tensorbus_bridge MODULE
  bridge.cpp claims.cpp inbound.cpp outbound.cpp route.cpp sources.cpp)
target_link_libraries(tensorbus_bridge PRIVATE tensorbus_dds Threads::Threads)
target_link_options(tensorbus_bridge PRIVATE LINKER:--no-undefined)
tensorbus_export_entry_point(tensorbus_bridge)
# ROS 2 keeps its Cyclone outside the system's folders.
set_target_properties(tensorbus_bridge PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# Cyclone and the library do all that must be fast.
foreach(target tensorbus_dds tensorbus_bridge)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
install(TARGETS tensorbus_bridge LIBRARY DESTINATION lib)
