#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>

#include "tensorbus/layout.hpp"
#include "tensorbus/ort/values.hpp"

namespace tensorbus::ort {

/// A struct with the fields of ROS 2's `tensor_msgs/ExperimentalTensor`, its data on the host.
template <class T>
concept TensorMessage = requires(const T& message) {
  { message.dtype_code } -> std::convertible_to<std::uint8_t>;
  { message.dtype_bits } -> std::convertible_to<std::uint8_t>;
  { message.dtype_lanes } -> std::convertible_to<std::uint16_t>;
  { *std::data(message.shape) } -> std::convertible_to<std::int64_t>;
  { *std::data(message.strides) } -> std::convertible_to<std::int64_t>;
  { message.byte_offset } -> std::convertible_to<std::uint64_t>;
  { *message.data.data() } -> std::convertible_to<std::uint8_t>;
};

namespace detail {

/// Checks all that a sender may have got wrong. The view is read-only if the message is const.
template <TensorMessage T>
TensorView view_of(T& message) {
  if constexpr (requires { message.data.get_backend_type(); }) {
    if (message.data.get_backend_type() != std::string_view("cpu")) {
      refuse<ExchangeError>("the message's data lies in the ROS buffer back end ",
                            message.data.get_backend_type(), ", not on the host");
    }
  }
  const DType dtype{static_cast<DTypeCode>(message.dtype_code), message.dtype_bits,
                    message.dtype_lanes};
  if (!dtype.is_valid()) refuse<ArgumentError>("the message's dtype is unknown: ", dtype);
  const Dims shape(std::span(std::data(message.shape), std::size(message.shape)));
  const Dims strides(std::span(std::data(message.strides), std::size(message.strides)));
  if (!strides.empty() && strides.size() != shape.size()) {
    refuse<ArgumentError>("the message has the shape ", shape, " but the strides ", strides);
  }
  const std::size_t needed = byte_count(shape, dtype);
  const std::size_t size = message.data.size();
  if (message.byte_offset > size || needed > size - message.byte_offset) {
    refuse<ArgumentError>("the message's ", dtype, ' ', shape, " needs ", needed,
                          " bytes from the offset ", message.byte_offset, ", but its data has ",
                          size);
  }
  auto* data = message.data.data() + message.byte_offset;
  const TensorView view(data, shape, strides.empty() ? contiguous_strides(shape) : strides, dtype);
  require_plain_layout(view);
  return view;
}

/// Makes the message a contiguous tensor of this shape and dtype.
template <TensorMessage T>
void lay_out(T& message, const Dims& shape, DType dtype) {
  if (dtype.padded) refuse<ArgumentError>("a message holds ", dtype, " only in its packed form");
  const Dims strides = contiguous_strides(shape);
  message.data.resize(byte_count(shape, dtype));
  message.dtype_code = static_cast<std::uint8_t>(dtype.code);
  message.dtype_bits = dtype.bits;
  message.dtype_lanes = dtype.lanes;
  message.shape.assign(shape.begin(), shape.end());
  message.strides.assign(strides.begin(), strides.end());
  message.byte_offset = 0;
}

}  // namespace detail
}  // namespace tensorbus::ort
