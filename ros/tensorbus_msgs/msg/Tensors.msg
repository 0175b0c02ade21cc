# One message of tensorbus: named tensors that belong together.

std_msgs/Header header

# Leave it 0. It counts spans of 2^32 seconds to add to header.stamp, for the stamps that do not
# fit there: those before 1901 or after 2038.
int8 stamp_era

# Counts the publisher's messages from 0.
uint64 sequence

# One at least, each with a name of its own.
NamedTensor[] tensors
