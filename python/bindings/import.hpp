#pragma once

#include <optional>

#include "dtype.hpp"
#include "stream.hpp"
#include "support.hpp"
#include "tensor_object.hpp"

struct DLPackExchangeAPI;

// The ways into a view. Each importer sets `Viewed::stream` to the stream on which its producer
// left the data; `import_array` then orders the caller's stream after that one.

namespace tensorbus::python {

enum class Protocol : std::uint8_t { any, dlpack, cuda_array_interface, array_interface, buffer };

/// The libraries that have a fast path, or that need special care.
enum class Library : std::uint8_t { other, numpy, torch, cupy, jax };

/// What is known of an array's type.
struct Producer {
  Library library = Library::other;
  /// False for a subclass that may export something else than its base would.
  bool has_fast_path = false;
  bool is_masked = false;
  const DLPackExchangeAPI* exchange_api = nullptr;
  /// It must not be written, though its exports do not say so.
  bool is_immutable = false;
};

/// Cached by type.
Producer producer_of(nb::handle array);

struct Request {
  nb::handle array;
  const StreamArgument& stream;
  Protocol protocol = Protocol::any;
  /// If set, a layout that no view can express is not refused. The result is then a view of its
  /// bytes in the right order, with two more axes, and this receives its dtype.
  std::optional<DType>* repairable = nullptr;
  Producer producer = producer_of(array);
};

Viewed import_array(const Request& request);
/// For an import with no stream named: only a capture keeps that off the default stream.
inline bool is_in_capture(const Viewed& viewed) {
  return viewed.stream && viewed.stream != Stream().on(viewed.stream.device());
}
/// Takes no fast path, and orders no stream.
Viewed import_by_protocol(const Request& request);
/// As `to_tensor_or_copy`.
Viewed import_or_copy(nb::handle array, const StreamArgument& stream);

/// Memory as every protocol but DLPack describes it.
struct ByteLayout {
  /// Throws `ArgumentError` if there are not as many strides as extents.
  ByteLayout(void* first, std::span<const std::int64_t> extents,
             std::span<const std::int64_t> byte_strides, StoredType stored)
      : data(first), shape(extents), strides(byte_strides), type(stored) {
    if (shape.size() != strides.size()) {
      fail<ArgumentError>("the shape ", shape, " and the strides ", strides, " differ in length");
    }
  }

  void* data;
  Dims shape;
  Dims strides;
  StoredType type;
  Device device;
  bool readonly = false;
};

/// Throws `ExchangeError` for what a view cannot express, unless that is `repairable`.
TensorView to_view(ByteLayout& layout, const Request& request);
Dims contiguous_byte_strides(const Dims& shape, DType dtype);
[[noreturn]] void refuse_dtype(const Request& request, const std::string& dtype);

// import_libraries.cpp
Viewed import_numpy(const Request& request);
Viewed import_cupy(const Request& request);
/// CuPy's current stream on a GPU, kept alive. Empty if nobody has imported CuPy.
Stream cupy_stream(Device device);
/// The stream that the producer queues work on at present, if it has a way to say.
std::optional<Stream> current_stream(const Producer& producer, Device device);

// import_torch.cpp
/// Refuses a tensor whose memory does not hold its values, or that needs gradients.
/// Knowing its dtype spares the checks that cannot apply.
void check_torch(nb::handle tensor, DTypeCode code = DTypeCode::complex);
/// The tensor itself if `check_torch` passes it, or else one with the same values that does.
nb::object resolve_torch(nb::handle tensor);

// import_dlpack.cpp. Those that return an optional give nothing for an array that lacks the way.
Viewed import_exchange_api(const Request& request);
std::optional<Viewed> import_dlpack(const Request& request);

// import_interface.cpp
std::optional<Viewed> import_cuda_array_interface(const Request& request);
std::optional<Viewed> import_array_interface(const Request& request);
std::optional<Viewed> import_buffer(const Request& request);

}  // namespace tensorbus::python
