# In Python: numpy.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)

string name

# As NumPy and ml_dtypes name it: "uint8", "float32", "bool", "bfloat16", "float8_e4m3fn", ...
string dtype

# Empty for a scalar.
int64[] shape

# The elements in row-major order, little-endian, with no gaps.
uint8[] data
