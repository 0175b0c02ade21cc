// tensor_msgs/ExperimentalTensor, and our own tensorbus_msgs/Tensors.

#include <algorithm>

#include "ros/codecs.hpp"
#include "tensor/text.hpp"
#include "tensorbus/layout.hpp"

namespace tensorbus::ros {
namespace {

using detail::fail;
using detail::quote;

/// Strides can repeat elements, and so make a tensor of any size from one byte.
constexpr std::size_t max_repeated_bytes = std::size_t{16} << 20;

TensorView run_in(Bytes data, std::uint64_t offset, std::size_t bytes) {
  return scalars_in(data, offset, {}, {}, static_cast<std::int64_t>(bytes), false);
}

TensorView strided_in(Bytes data, std::uint64_t offset, const TensorView& layout) {
  if (layout.dtype().is_packed()) {
    fail<DecodeError>("the elements of ", layout.dtype(),
                      " share bytes, so they must be contiguous");
  }
  if (layout.nbytes() > std::max(data.size(), max_repeated_bytes)) {
    fail<DecodeError>("the strides ", layout.strides(), " make ",
                      detail::format_bytes(layout.nbytes()), " from ", data.size(),
                      " bytes of data; repeated elements may make ",
                      detail::format_bytes(max_repeated_bytes), " at most");
  }
  const auto itemsize = static_cast<std::int64_t>(layout.dtype().itemsize());
  Dims shape;
  Dims strides;
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape()[axis] == 1) continue;  // Its stride may be anything.
    shape.push_back(layout.shape()[axis]);
    strides.push_back(layout.strides()[axis] * itemsize);
  }
  return scalars_in(data, offset, shape, strides, itemsize, false);
}

}  // namespace

void read_tensor(CdrReader& in, Decoded& out) {
  DType dtype;
  dtype.code = static_cast<DTypeCode>(in.get<std::uint8_t>("dtype_code"));
  dtype.bits = in.get<std::uint8_t>("dtype_bits");
  dtype.lanes = in.get<std::uint16_t>("dtype_lanes");
  const Dims shape = in.dims("shape");
  const Dims strides = in.dims("strides");
  const auto offset = in.get<std::uint64_t>("byte_offset");
  const Bytes data = in.bytes("data");

  // This checks the dtype and the sizes. Nothing is read through it.
  const TensorView layout(&dtype, shape, strides.empty() ? contiguous_strides(shape) : strides,
                          dtype);
  out.specs.push_back({std::string(default_tensor_name), shape, dtype});
  out.sources.push_back({layout.is_contiguous() ? run_in(data, offset, layout.nbytes())
                                                : strided_in(data, offset, layout)});
}

void write_tensor(CdrWriter& out, const Sample& sample) {
  const Tensor& tensor = sample.tensors.front().tensor;
  if (sample.tensors.size() != 1 || tensor.dtype().padded) {
    refuse(Type::tensor, "one tensor, packed if its type is narrower than a byte", sample);
  }
  out.put<DTypeCode>(tensor.dtype().code);
  out.put<std::uint8_t>(tensor.dtype().bits);
  out.put<std::uint16_t>(tensor.dtype().lanes);
  out.dims(tensor.shape());
  out.dims(contiguous_strides(tensor.shape()));
  out.put<std::uint64_t>(0);
  out.payload(tensor);
}

void read_tensors(CdrReader& in, Decoded& out) {
  Time time = read_header(in, out);
  time.era = in.get<std::int8_t>("stamp_era");
  out.stamp_ns = time.stamp_ns();
  out.sequence = in.get<std::uint64_t>("sequence");
  const std::size_t count = in.length("tensors", limits::tensors);
  if (count == 0) fail<DecodeError>("the message has no tensors");
  for (std::size_t index = 0; index < count; ++index) {
    const std::string_view name = in.string("name");
    const DType dtype = DType::from_name(in.string("dtype"));
    const Dims shape = in.dims("shape");
    const Bytes data = in.bytes("data");
    if (const std::size_t needed = byte_count(shape, dtype); needed != data.size()) {
      fail<DecodeError>("the tensor ", quote(name), " is ", dtype, ' ', shape, ", of ", needed,
                        " bytes, but its data has ", data.size());
    }
    out.specs.push_back({std::string(name), shape, dtype});
    out.sources.push_back({run_in(data, 0, data.size())});
  }
}

void write_tensors(CdrWriter& out, const Sample& sample) {
  const Time time(sample.stamp_ns);
  write_header(out, time, sample.frame_id);
  out.put<std::int8_t>(time.era);
  out.put<std::uint64_t>(sample.sequence);
  out.put<std::uint32_t>(sample.tensors.size());
  for (const auto& [name, tensor] : sample.tensors) {
    out.string(name);
    out.string(tensor.dtype().name());
    out.dims(tensor.shape());
    out.payload(tensor);
  }
}

}  // namespace tensorbus::ros
