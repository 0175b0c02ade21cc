# Gives the target tensorbus::tensorbus. <tensorbus/ort.hpp> also needs your own ONNX Runtime.

if(NOT TARGET tensorbus::tensorbus)
  get_filename_component(_tensorbus_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tensorbus::tensorbus SHARED IMPORTED)
  set_target_properties(tensorbus::tensorbus PROPERTIES
    IMPORTED_LOCATION "${_tensorbus_prefix}/lib/libtensorbus.so"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_tensorbus_prefix}/include")
  unset(_tensorbus_prefix)
endif()
