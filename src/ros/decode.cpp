#include "ros/decode.hpp"

#include "ros/codecs.hpp"
#include "tensor/text.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::ros {
namespace {

using detail::fail;

Loan loan_for(const Decoded& message, Publisher& publisher, const SendOptions& options) {
  try {
    return publisher.loan(message.specs, options);
  } catch (const ArgumentError& error) {
    throw DecodeError(error.what());  // The names are the sender's fault, not the caller's.
  }
}

}  // namespace

std::int64_t Time::stamp_ns() const {
  __extension__ using Wide = __int128;
  const Wide total = (Wide{era} * (Wide{1} << 32) + sec) * 1'000'000'000 + nanosec;
  const auto stamp = static_cast<std::int64_t>(total);
  if (stamp != total) fail<DecodeError>("the stamp does not fit in 64 bits of nanoseconds");
  return stamp;
}

Time read_header(CdrReader& in, Decoded& out) {
  Time time;
  time.sec = in.get<std::int32_t>("stamp");
  time.nanosec = in.get<std::uint32_t>("stamp");
  out.stamp_ns = time.stamp_ns();
  out.frame_id = in.string("frame_id");
  return time;
}

TensorView scalars_in(Bytes data, std::uint64_t offset, Dims shape, Dims strides,
                      std::int64_t width, bool big_endian) {
  shape.push_back(width);
  strides.push_back(1);
  if (element_count(shape) == 0) return {};
  const ByteRange range = byte_range(shape, strides, dtypes::uint8);
  if (offset > data.size() || static_cast<std::uint64_t>(-range.begin) > offset ||
      static_cast<std::uint64_t>(range.end) > data.size() - offset) {
    fail<DecodeError>("the layout reaches from byte ", range.begin, " to ", range.end,
                      " past the offset ", offset, ", but the data has ", data.size(), " bytes");
  }
  const TensorView view(data.data() + offset, shape, strides, dtypes::uint8);
  return big_endian && width > 1 ? view.slice(view.rank() - 1, width - 1, -1, -1) : view;
}

Decoded decode(Type type, Bytes message) {
  CdrReader in(message);
  Decoded out;
  try {
    switch (type) {
      case Type::image:
        read_image(in, out);
        break;
      case Type::point_cloud:
        read_point_cloud(in, out);
        break;
      case Type::tensor:
        read_tensor(in, out);
        break;
      case Type::tensors:
        read_tensors(in, out);
        break;
      case Type::detections:
      case Type::compressed_image:
        fail<DecodeError>(info(type).name, " is not decoded into tensors");
    }
    for (const TensorSpec& spec : out.specs) byte_count(spec.shape, spec.dtype);
  } catch (const ArgumentError& error) {
    throw DecodeError(error.what());  // A size overflows, or a dtype is unknown.
  }
  return out;
}

CompressedImage read_compressed_image(Bytes message) {
  CdrReader in(message);
  Decoded header;
  read_header(in, header);
  return {*header.stamp_ns, header.frame_id, in.string("format"), in.bytes("data")};
}

void Decoded::copy_to(std::size_t index, const TensorView& destination) const {
  const TensorSpec& spec = specs.at(index);
  if (destination.shape() != spec.shape || destination.dtype() != spec.dtype ||
      !destination.is_contiguous() || !destination.device().is_cpu()) {
    fail<ArgumentError>("expected a contiguous ", spec.dtype, ' ', spec.shape,
                        " on the host, but got ", destination);
  }
  if (destination.size() == 0) return;
  const Source& parts = sources[index];
  Dims shape = parts.front().shape();
  if (parts.size() == 1) {
    return copy(TensorView(destination.mutable_data(), shape, dtypes::uint8), parts.front());
  }
  shape[2] = static_cast<std::int64_t>(parts.size());
  const TensorView whole(destination.mutable_data(), shape, dtypes::uint8);
  for (std::int64_t column = 0; column < shape[2]; ++column) {
    copy(whole.slice(2, column, column + 1), parts[column]);
  }
}

void Decoded::publish(Publisher& publisher, Timeout timeout, const Stream& stream) const {
  Loan loan = loan_for(*this, publisher, {stream, stamp_ns, frame_id, timeout});
  for (std::size_t index = 0; index < specs.size(); ++index) {
    if (publisher.device().is_cpu()) {
      copy_to(index, loan.at(index));
      continue;
    }
    const Tensor pinned = allocate(specs[index].shape, specs[index].dtype);
    copy_to(index, pinned);
    copy(loan.at(index), pinned, stream);
  }
  loan.publish();
}

}  // namespace tensorbus::ros
