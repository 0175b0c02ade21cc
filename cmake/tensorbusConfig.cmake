# find_package(tensorbus [COMPONENTS ort cuda provider])
#
#   tensorbus::tensorbus  the library
#   tensorbus::ort        <tensorbus/ort.hpp>, with the ONNX Runtime that is found on the prefix path
#   tensorbus::provider   <tensorbus_provider.h>; tensorbus_PROVIDER_LIBRARY is the file to register
#
# The plugins are loaded at run time, so `cuda` has no target: it only makes sure that it was built.

get_filename_component(_tensorbus_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET tensorbus::tensorbus)
  add_library(tensorbus::tensorbus SHARED IMPORTED)
  set_target_properties(tensorbus::tensorbus PROPERTIES
    IMPORTED_LOCATION "${_tensorbus_prefix}/lib/libtensorbus.so"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_tensorbus_prefix}/include")
endif()

# Sets `problem` if the component cannot be had.
function(_tensorbus_find_component component problem)
  set(plugin "${_tensorbus_prefix}/lib/libtensorbus_${component}.so")
  if(component STREQUAL "ort")
    find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h
      PATH_SUFFIXES onnxruntime onnxruntime/core/session)
    find_library(ONNXRUNTIME_LIBRARY NAMES onnxruntime libonnxruntime.so.1)
    if(NOT ONNXRUNTIME_INCLUDE OR NOT ONNXRUNTIME_LIBRARY)
      set(${problem} "needs ONNX Runtime: add its prefix to CMAKE_PREFIX_PATH" PARENT_SCOPE)
    elseif(NOT TARGET tensorbus::ort)
      add_library(tensorbus::ort INTERFACE IMPORTED)
      target_include_directories(tensorbus::ort INTERFACE "${ONNXRUNTIME_INCLUDE}")
      target_link_libraries(tensorbus::ort INTERFACE tensorbus::tensorbus "${ONNXRUNTIME_LIBRARY}")
    endif()
  elseif(NOT component MATCHES "^(cuda|provider)$")
    set(${problem} "does not exist; there are ort, cuda and provider" PARENT_SCOPE)
  elseif(NOT EXISTS "${plugin}")
    set(${problem} "was not built: that needs nvcc, and for the provider cuDNN 9" PARENT_SCOPE)
  elseif(component STREQUAL "provider")
    set(tensorbus_PROVIDER_LIBRARY "${plugin}" PARENT_SCOPE)
    if(NOT TARGET tensorbus::provider)
      add_library(tensorbus::provider INTERFACE IMPORTED)
      target_include_directories(tensorbus::provider INTERFACE "${_tensorbus_prefix}/include")
    endif()
  endif()
endfunction()

foreach(_tensorbus_component IN LISTS tensorbus_FIND_COMPONENTS)
  set(_tensorbus_problem "")
  _tensorbus_find_component(${_tensorbus_component} _tensorbus_problem)
  string(COMPARE EQUAL "${_tensorbus_problem}" "" tensorbus_${_tensorbus_component}_FOUND)
  if(_tensorbus_problem AND tensorbus_FIND_REQUIRED_${_tensorbus_component})
    set(tensorbus_FOUND FALSE)
    string(APPEND tensorbus_NOT_FOUND_MESSAGE
      "The component ${_tensorbus_component} ${_tensorbus_problem}. ")
  endif()
endforeach()
unset(_tensorbus_problem)
unset(_tensorbus_prefix)
