tensorbus_add_part(memory
  SOURCES
    allocate.cpp backend.cpp completions.cpp copy.cpp fence.cpp gpu.cpp gpu_backend.cpp graph.cpp
    hold.cpp host_backend.cpp janitor.cpp plugin_path.cpp pool.cpp process.cpp shared_file.cpp stream.cpp
    tracked_storage.cpp
  USES tensorbus_tensor Threads::Threads ${CMAKE_DL_LIBS})
