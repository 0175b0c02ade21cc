#pragma once

#include <onnxruntime_cxx_api.h>

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "tensorbus/memory.hpp"
#include "tensorbus/ort/backends.hpp"
#include "tensorbus/ort/providers.hpp"
#include "tensorbus/ort/ros.hpp"
#include "tensorbus/ort/values.hpp"

// Conversions for an application that holds its own `Ort::Session`, under the names of ROS 2's
// `onnxruntime_conversions`. They use the application's ONNX Runtime, 1.23 or later.

static_assert(ORT_API_VERSION >= 23, "<tensorbus/ort.hpp> needs ONNX Runtime 1.23 or later");

namespace tensorbus::ort {

/// An `Ort::Value` over a tensor's memory. The value keeps that memory alive, also when it is moved
/// out of here, and so does an `Ort::IoBinding` while the value is bound.
class OrtTensorView {
 public:
  explicit OrtTensorView(const Tensor& tensor)
      : value_(detail::owning_value(Ort::GetApi(), tensor).release()) {}

  Ort::Value& value() { return value_; }
  const Ort::Value& value() const { return value_; }

 private:
  Ort::Value value_;
};

/// A dtype, or ONNX Runtime's name for one.
struct ElementType : DType {
  ElementType(DType dtype) : DType(dtype) {}
  ElementType(ONNXTensorElementDataType type) {
    const auto dtype = to_dtype(type);
    if (!dtype) detail::refuse<ArgumentError>("no tensor has the ONNX element type ", type);
    *this = *dtype;
  }
};

/// An uninitialised tensor in shareable memory, which any publisher there sends without a copy.
inline Tensor allocate_tensor_msg(const Dims& shape, ElementType dtype,
                                  Device device = select_device()) {
  return allocate(shape, dtype, device);
}

/// The same, on the device of the stream that will fill it.
inline Tensor allocate_tensor_msg(const Dims& shape, ElementType dtype, const Stream& stream) {
  return allocate(shape, dtype, stream.device(), stream);
}

/// A view to read. Work on `stream` sees the tensor finished, and its memory is reused only after
/// that work. Nothing is ever copied: this throws `ExchangeError` for a layout or a dtype that ONNX
/// Runtime cannot use, and `ArgumentError` if `stream` is of another device than the tensor.
inline OrtTensorView from_input_tensor_msg(const Tensor& tensor, const Stream& stream) {
  detail::require_same_device(tensor, stream);
  OrtTensorView view(tensor);
  join_stream(tensor, stream);
  return view;
}

/// A view to write, likewise. The tensor is published only after the work on `stream`.
/// Throws `ArgumentError` if it is read-only.
inline OrtTensorView from_output_tensor_msg(const Tensor& tensor, const Stream& stream) {
  tensor.mutable_data();
  return from_input_tensor_msg(tensor, stream);
}

/// The same two on the default stream of the tensor's device.
inline OrtTensorView from_input_tensor_msg(const Tensor& tensor) {
  return from_input_tensor_msg(tensor, Stream().on(tensor.device()));
}

inline OrtTensorView from_output_tensor_msg(const Tensor& tensor) {
  return from_output_tensor_msg(tensor, Stream().on(tensor.device()));
}

/// Copies a value into a tensor of its shape and dtype, after the work queued on `stream`.
/// The copy has finished when this returns.
inline void to_tensor_msg(const Tensor& destination, const Ort::Value& value,
                          const Stream& stream = {}) {
  const Tensor source(detail::view_of(Ort::GetApi(), value));
  const Stream queue = stream.on(source.device()).on(destination.device());
  if (source.device().is_cpu()) queue.synchronize();
  join_stream(destination, destination.device().is_cpu() ? Stream() : queue);
  copy(destination, source, queue);
  queue.synchronize();
}

/// Copies a value into a new tensor in shareable memory, on the value's own device.
inline Tensor to_tensor_msg(const Ort::Value& value, const Stream& stream = {}) {
  const TensorView source = detail::view_of(Ort::GetApi(), value);
  Tensor tensor = allocate(source.shape(), source.dtype(), source.device(), stream);
  to_tensor_msg(tensor, value, stream);
  return tensor;
}

// The same for ROS 2's messages. A view of a plain reference borrows the message, which must then
// outlive it; a view of a `shared_ptr` keeps the message alive.

template <TensorMessage T>
std::unique_ptr<T> allocate_tensor_msg(const Dims& shape, ElementType dtype) {
  auto message = std::make_unique<T>();
  detail::lay_out(*message, shape, dtype);
  return message;
}

template <TensorMessage T>
OrtTensorView from_input_tensor_msg(const T& message, const Stream& stream = {}) {
  return from_input_tensor_msg(Tensor(detail::view_of(message)), stream);
}

template <TensorMessage T>
OrtTensorView from_input_tensor_msg(const T&&, const Stream& = {}) = delete;

template <TensorMessage T>
OrtTensorView from_input_tensor_msg(const std::shared_ptr<T>& message, const Stream& stream = {}) {
  if (!message) throw ArgumentError("the message is null");
  return from_input_tensor_msg(Tensor(detail::view_of(*message), keep_alive(message)), stream);
}

template <TensorMessage T>
OrtTensorView from_output_tensor_msg(T& message, const Stream& stream = {}) {
  return from_output_tensor_msg(Tensor(detail::view_of(message)), stream);
}

template <TensorMessage T>
OrtTensorView from_output_tensor_msg(const std::shared_ptr<T>& message, const Stream& stream = {}) {
  if (!message) throw ArgumentError("the message is null");
  return from_output_tensor_msg(Tensor(detail::view_of(*message), keep_alive(message)), stream);
}

/// Gives the message the value's shape and dtype. The value must not be a view of that message.
template <TensorMessage T>
void to_tensor_msg(T& message, const Ort::Value& value, const Stream& stream = {}) {
  const TensorView source = detail::view_of(Ort::GetApi(), value);
  detail::lay_out(message, source.shape(), source.dtype());
  to_tensor_msg(Tensor(detail::view_of(message)), value, stream);
}

template <TensorMessage T>
std::unique_ptr<T> to_tensor_msg(const Ort::Value& value, const Stream& stream = {}) {
  auto message = std::make_unique<T>();
  to_tensor_msg(*message, value, stream);
  return message;
}

struct ProviderChoice {
  /// For a GPU: "tensorbus", or "cuda" or "tensorrt" if the application's ONNX Runtime has them.
  std::string name = "tensorbus";
  /// Ours has CUDA graphs on unless these say otherwise.
  std::map<std::string, std::string> options;
};

/// Puts the sessions made with `options` on `device`, and their work on `stream`, which must
/// outlive them. Make the `Ort::Env` first. Throws `Error` if the device or provider is not there.
inline void configure_session_options(Ort::SessionOptions& options, Device device = select_device(),
                                      const Stream& stream = {}, ProviderChoice provider = {}) {
  require_device(device);
  if (device.is_cpu()) {
    if (stream)
      detail::refuse<ArgumentError>("a session on the CPU has no ", stream.device(), " stream");
    return;
  }
  const OrtApi& api = Ort::GetApi();
  const Stream queue = stream.on(device);
  if (provider.name == "cuda") return detail::append_cuda(api, options, queue, provider.options);
  if (provider.name == "tensorrt") {
    return detail::append_tensorrt(api, options, queue, provider.options);
  }
  if (provider.name != "tensorbus") {
    detail::refuse<ArgumentError>("expected the provider tensorbus, cuda or tensorrt, but got '",
                                  provider.name, "'");
  }
  // A process has one environment. This share of it is never released, since `options` now refers
  // to the provider that is registered there.
  static OrtEnv* const env = Ort::Env().release();
  provider.options["user_compute_stream"] = std::to_string(queue.handle());
  detail::append_provider(api, env, options, detail::own_provider_device(api, env, device),
                          detail::with_graphs(std::move(provider.options)));
}

/// The same, on the stream's device.
inline void configure_session_options(Ort::SessionOptions& options, const Stream& stream,
                                      ProviderChoice provider = {}) {
  configure_session_options(options, stream.device(), stream, std::move(provider));
}

}  // namespace tensorbus::ort
