# Finds each C++ dependency in one way: an installed copy, else conda-forge, else its maker's
# release archive. What is downloaded stays in TENSORBUS_DEPS_DIR, where later builds find it.
#
# As a script (`cmake -P`), it downloads all of them, for a build on a machine with no network.

cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source_root)
set(TENSORBUS_DEPS_DIR ${source_root}/.deps/cpp CACHE PATH "Where downloaded dependencies are kept")

macro(tensorbus_declare name)
  cmake_parse_arguments(dep_${name}
    "" "HEADER;HOLDS;LIBRARY;ARCHIVE;SHA256;BUILD;NEEDS" "CONDA;SUFFIXES;KEEP;OPTIONS" ${ARGV})
  list(JOIN dep_${name}_CONDA " and " dep_${name}_PACKAGES)
  list(APPEND tensorbus_dependencies ${name})
endmacro()
include(${CMAKE_CURRENT_LIST_DIR}/DependencyList.cmake)

# Reads `name` from the scope of the search that calls it.
function(_tensorbus_is_new_enough verdict folder)
  file(STRINGS ${folder}/${dep_${name}_HEADER} matches REGEX "${dep_${name}_HOLDS}" LIMIT_COUNT 1)
  if(NOT matches)
    set(${verdict} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(_tensorbus_find_installed name result)
  find_path(folder ${dep_${name}_HEADER}
    PATH_SUFFIXES ${dep_${name}_SUFFIXES} VALIDATOR _tensorbus_is_new_enough NO_CACHE)
  if(folder AND folder MATCHES "^(.*)/include(/|$)")
    set(prefix ${CMAKE_MATCH_1})
    if(dep_${name}_LIBRARY)
      find_library(library ${dep_${name}_LIBRARY} HINTS ${prefix}/lib NO_CACHE)
    endif()
    if(library OR NOT dep_${name}_LIBRARY)
      set(${result} ${prefix} PARENT_SCOPE)
    endif()
  endif()
endfunction()

function(_tensorbus_from_conda name scratch root)
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(NOT conda)
    return()
  endif()
  message(STATUS "Fetching ${dep_${name}_PACKAGES} from conda-forge")
  # ONNX Runtime is packaged only as a CUDA build, which conda refuses on a machine with no GPU.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env CONDA_OVERRIDE_CUDA=12.9
      ${conda} create --yes --quiet --no-deps --override-channels --channel conda-forge
      --prefix ${scratch}/env ${dep_${name}_CONDA}
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(STATUS "${conda} failed:\n${log}")
    return()
  endif()
  foreach(folder IN LISTS dep_${name}_KEEP)
    file(COPY ${scratch}/env/${folder}/ DESTINATION ${scratch}/kept/${folder})
  endforeach()
  file(RENAME ${scratch}/kept ${root})
endfunction()

# A project of its own, since not all of them can be a subfolder of another.
function(_tensorbus_build name source scratch root)
  set(needed "")
  if(dep_${name}_NEEDS)
    tensorbus_locate(${dep_${name}_NEEDS} needed)
  endif()
  message(STATUS "Building ${name}")
  set(configure -S ${source}/${dep_${name}_BUILD} -B ${scratch}/build ${dep_${name}_OPTIONS}
    -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DCMAKE_PREFIX_PATH=${needed}
    -DCMAKE_INSTALL_PREFIX=${scratch}/built -DCMAKE_INSTALL_LIBDIR=lib)
  set(build --build ${scratch}/build --target install)
  foreach(step configure build)
    execute_process(COMMAND ${CMAKE_COMMAND} ${${step}}
      RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(failed)
      message(STATUS "The build failed:\n${log}")
      return()
    endif()
  endforeach()
  file(RENAME ${scratch}/built ${root})
endfunction()

function(_tensorbus_from_archive name scratch root)
  message(STATUS "Fetching ${dep_${name}_ARCHIVE}")
  file(DOWNLOAD ${dep_${name}_ARCHIVE} ${scratch}/archive STATUS status INACTIVITY_TIMEOUT 30)
  list(POP_FRONT status failed)
  if(failed)
    message(STATUS "The download failed: ${status}")
    return()
  endif()
  file(SHA256 ${scratch}/archive digest)
  if(NOT digest STREQUAL dep_${name}_SHA256)
    message(STATUS "The download has the SHA-256 ${digest}, not ${dep_${name}_SHA256}")
    return()
  endif()
  file(ARCHIVE_EXTRACT INPUT ${scratch}/archive DESTINATION ${scratch}/unpacked)
  file(GLOB top ${scratch}/unpacked/*)
  if(dep_${name}_BUILD)
    _tensorbus_build(${name} ${top} ${scratch} ${root})
  else()
    file(RENAME ${top} ${root})
  endif()
endfunction()

# The folder appears by one rename, so an interrupted download is never taken for a whole one.
function(_tensorbus_download name result)
  set(root ${TENSORBUS_DEPS_DIR}/${name})
  set(scratch ${root}.partial)
  if(NOT EXISTS ${root})
    file(LOCK ${TENSORBUS_DEPS_DIR} DIRECTORY GUARD FUNCTION)  # Two builds may share the folder.
  endif()
  foreach(source conda archive)
    if(NOT EXISTS ${root})
      file(REMOVE_RECURSE ${scratch})
      file(MAKE_DIRECTORY ${scratch})
      cmake_language(CALL _tensorbus_from_${source} ${name} ${scratch} ${root})
      file(REMOVE_RECURSE ${scratch})
    endif()
  endforeach()
  if(NOT EXISTS ${root})
    set(verb unpack)
    if(dep_${name}_BUILD)
      set(verb "build and install")
    endif()
    message(FATAL_ERROR
      "tensorbus needs ${name}, which is not installed and could not be downloaded. Install "
      "${dep_${name}_PACKAGES} from conda-forge and add its prefix to CMAKE_PREFIX_PATH, or ${verb} "
      "${dep_${name}_ARCHIVE} as ${root}.")
  endif()
  set(${result} ${root} PARENT_SCOPE)
endfunction()

# Sets `result` to the prefix, or the source tree, of a dependency.
function(tensorbus_locate name result)
  set(root "")
  _tensorbus_find_installed(${name} root)
  if(NOT root AND dep_${name}_LIBRARY AND CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build needs lib${dep_${name}_LIBRARY} for ${CMAKE_SYSTEM_PROCESSOR}: "
      "install it, or add its prefix to CMAKE_PREFIX_PATH.")
  elseif(NOT root)
    _tensorbus_download(${name} root)
  endif()
  set(${result} ${root} PARENT_SCOPE)
endfunction()

# Makes the target `deps::<name>`. A library that had to be downloaded is installed beside ours.
function(tensorbus_require name)
  if(TARGET deps::${name})
    return()
  endif()
  tensorbus_locate(${name} root)
  find_path(folder ${dep_${name}_HEADER} PATHS ${root}/include
    PATH_SUFFIXES ${dep_${name}_SUFFIXES} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${folder})
  if(NOT dep_${name}_LIBRARY)
    return()
  endif()
  find_library(library ${dep_${name}_LIBRARY} HINTS ${root}/lib NO_CACHE REQUIRED)
  target_link_libraries(deps::${name} INTERFACE ${library})
  if(root STREQUAL "${TENSORBUS_DEPS_DIR}/${name}")
    # Under the name that the loader asks for, since a wheel cannot hold links.
    file(REAL_PATH ${library} real)
    string(REGEX MATCH "lib[^/]+[.]so[.][0-9]+" soname ${real})
    install(PROGRAMS ${real} DESTINATION lib RENAME ${soname})
  endif()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  foreach(name IN LISTS tensorbus_dependencies)
    _tensorbus_download(${name} root)
  endforeach()
endif()
