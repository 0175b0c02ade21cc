tensorbus_require(dlpack)
tensorbus_add_part(tensor
  SOURCES device.cpp dims.cpp dtype.cpp host_copy.cpp layout.cpp view.cpp
  USES deps::dlpack)
