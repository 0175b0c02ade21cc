#include "import.hpp"

#include <array>
#include <bit>
#include <memory>

#include "gil.hpp"
#include "support.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::python {
namespace {

struct Importer {
  Protocol protocol;
  const char* name;
  std::optional<Viewed> (*import)(const Request&);
};

constexpr auto importers = std::to_array<Importer>({
    {Protocol::dlpack, "DLPack", import_dlpack},
    {Protocol::cuda_array_interface, "the CUDA Array Interface", import_cuda_array_interface},
    {Protocol::array_interface, "the NumPy array interface", import_array_interface},
    {Protocol::buffer, "the buffer protocol", import_buffer},
});

std::optional<Viewed> try_importer(const Importer& importer, const Request& request) {
  try {
    return importer.import(request);
  } catch (nb::python_error& error) {
    // These are how PyTorch and JAX refuse many of their exotic arrays.
    const bool is_refusal = error.matches(PyExc_RuntimeError) || error.matches(PyExc_ValueError);
    if (!is_refusal || request.producer.library == Library::other) throw;
    nb::raise_from(error, PyExc_BufferError, "this %s cannot be exported through %s: %S",
                   class_name(request.array).c_str(), importer.name, error.value().ptr());
  }
}

Viewed import_unordered(const Request& request) {
  if (is_tensor_object(request.array)) return viewed_by(request.array);
  const Producer& producer = request.producer;
  if (producer.is_masked) {
    fail<ExchangeError>("a view cannot express the mask of a ", class_name(request.array),
                        ": pass its filled() or its data");
  }
  if (producer.has_fast_path && request.protocol == Protocol::any) {
    if (producer.library == Library::numpy) return import_numpy(request);
    if (producer.library == Library::cupy) return import_cupy(request);
    return import_exchange_api(request);
  }
  return import_by_protocol(request);
}

/// The stream that reads memory on `device` for this caller; empty for the host. It may be another
/// GPU's, since a copy between two names the stream of one.
Stream consumer_stream(const StreamArgument& argument, Device device) {
  if (device.is_cpu()) return {};
  const Stream named = argument.resolve(device);
  return named ? named : named.on(device);
}

/// Each element as [parts, bytes], with the bytes reversed if they are swapped.
TensorView view_of_bytes(const ByteLayout& layout) {
  const DType dtype = layout.type.dtype;
  const std::int64_t parts = dtype.code == DTypeCode::complex ? 2 : 1;
  const std::int64_t bytes = static_cast<std::int64_t>(dtype.itemsize()) / parts;
  Dims shape = layout.shape;
  Dims strides = layout.strides;
  shape.push_back(parts);
  strides.push_back(bytes);
  shape.push_back(bytes);
  strides.push_back(1);
  const TensorView view(layout.data, shape, strides, dtypes::uint8, layout.device);
  return layout.type.swapped ? view.slice(view.rank() - 1, bytes - 1, -1, -1) : view;
}

Tensor repair(const Tensor& bytes, DType dtype, const Stream& stream) {
  const WithoutGil released;
  Tensor packed;
  if (bytes.device().is_cpu()) {
    // Not shareable memory, which would be sent without being counted against the pool's limit.
    auto memory = std::make_unique_for_overwrite<std::byte[]>(bytes.nbytes());
    const TensorView view(memory.get(), bytes.shape(), bytes.dtype());
    packed = Tensor(view, keep_alive(std::move(memory)));
  } else {
    packed = allocate(bytes.shape(), bytes.dtype(), bytes.device(), stream);
  }
  copy(packed, bytes, stream);
  Dims shape = bytes.shape();
  shape.resize(shape.size() - 2);
  return packed.reshape({packed.size()}).reinterpret(dtype).reshape(shape);
}

}  // namespace

Viewed import_by_protocol(const Request& request) {
  const Library library = request.producer.library;
  // Neither refuses all that its exports would misdescribe.
  if (library == Library::torch) check_torch(request.array);
  if (library == Library::cupy) {
    Viewed direct = import_cupy(request);
    // Up to 14.2, its capsules hold a negative stride as a huge positive one.
    if (request.protocol == Protocol::dlpack && runs_backwards(direct.tensor)) return direct;
  }
  for (const Importer& importer : importers) {
    if (request.protocol != Protocol::any && request.protocol != importer.protocol) continue;
    if (auto viewed = try_importer(importer, request)) {
      if (request.producer.is_immutable) viewed->tensor.make_readonly();
      return *std::move(viewed);
    }
    if (request.protocol == importer.protocol) {
      fail<ExchangeError>("this ", class_name(request.array), " does not offer ", importer.name);
    }
  }
  fail<TypeError>("expected an array with DLPack, the CUDA or NumPy array interface, or the ",
                  "buffer protocol, not ", class_name(request.array));
}

Dims contiguous_byte_strides(const Dims& shape, DType dtype) {
  Dims strides = contiguous_strides(shape);
  for (std::int64_t& stride : strides) {
    // The view that is made of these reports the overflow.
    if (__builtin_mul_overflow(stride, dtype.itemsize(), &stride)) stride = 0;
  }
  return strides;
}

void refuse_dtype(const Request& request, const std::string& dtype) {
  fail<ExchangeError>("a tensor holds plain numbers, but this ", class_name(request.array),
                      " has the dtype ", dtype, ": convert it, or pass its fields one by one");
}

TensorView to_view(ByteLayout& layout, const Request& request) {
  const DType dtype = layout.type.dtype;
  // Every dtype that these protocols can spell has a power of two as its size.
  const int shift = std::countr_zero(dtype.itemsize());
  const std::int64_t remainder = (std::int64_t{1} << shift) - 1;
  bool uneven = false;
  bool empty = false;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    uneven |= (layout.strides[axis] & remainder) != 0 && layout.shape[axis] > 1;
    empty |= layout.shape[axis] == 0;
  }
  uneven &= !empty;
  if ((uneven || layout.type.swapped) && !request.repairable) {
    const std::string cause =
        uneven ? detail::concat("strides of ", layout.strides,
                                " bytes, which are no multiples of its item size")
               : "the other byte order than this machine";
    fail<ExchangeError>("cannot view this ", class_name(request.array), " of ", dtype,
                        ", since it has ", cause, ": copy it first, as send and copy do");
  }
  try {
    if (uneven || layout.type.swapped) {
      *request.repairable = dtype;
      return view_of_bytes(layout);
    }
    for (std::int64_t& stride : layout.strides) stride >>= shift;
    TensorView view(layout.data, layout.shape, layout.strides, dtype, layout.device);
    if (layout.readonly) view.make_readonly();
    return view;
  } catch (const ArgumentError& error) {
    fail<ExchangeError>("cannot view this ", class_name(request.array), ": ", error.what());
  }
}

Viewed import_array(const Request& request) {
  Viewed viewed = import_unordered(request);
  const Device device = viewed.tensor.device();
  if (device.is_cpu() && !viewed.stream) return viewed;
  Stream producer = std::exchange(viewed.stream, {});
  if (!request.stream.skips_ordering()) {
    viewed.stream = hand_over(producer, consumer_stream(request.stream, device));
  }
  const Library library = request.producer.library;
  viewed.is_freed_in_order = (library == Library::torch || library == Library::cupy) && producer &&
                             producer == viewed.stream;
  viewed.producer = producer == viewed.stream ? Stream() : std::move(producer);
  return viewed;
}

Tensor to_tensor(nb::handle array, const Stream& stream) {
  return import_array({array, StreamArgument(stream)}).share();
}

Viewed import_or_copy(nb::handle array, const StreamArgument& stream) {
  std::optional<DType> repairable;
  Viewed viewed = [&] {
    try {
      return import_array({array, stream, Protocol::any, &repairable});
    } catch (const ExchangeError&) {
      if (producer_of(array).library != Library::torch) throw;
      return import_array({resolve_torch(array), stream});
    }
  }();
  if (!repairable) return viewed;
  Viewed repaired(repair(viewed.share(), *repairable, viewed.stream), viewed.stream);
  repaired.producer = std::move(viewed.producer);
  return repaired;
}

Tensor to_tensor_or_copy(nb::handle array, const Stream& stream) {
  return import_or_copy(array, StreamArgument(stream)).share();
}

}  // namespace tensorbus::python
