tensorbus_require(dlpack)
tensorbus_add_part(tensor
  SOURCES copy_kernels.cpp copy_plan.cpp copy_threads.cpp device.cpp dims.cpp dlpack.cpp dtype.cpp
    host_copy.cpp layout.cpp view.cpp view_operations.cpp
  USES deps::dlpack Threads::Threads)
