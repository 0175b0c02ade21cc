# The fields of ROS 2's message of this name, from which the tests generate a C++ type.
uint8 dtype_code
uint8 dtype_bits
uint16 dtype_lanes
int64[] shape
int64[] strides
uint64 byte_offset
uint8[] data
