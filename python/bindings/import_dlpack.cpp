#include "capsule.hpp"
#include "import.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

/// Takes ownership. The deleter then runs when Python drops the keeper, and so under the GIL.
template <class Managed>
Viewed adopt(Managed* managed, const Request& request) {
  const nb::object keeper = make_capsule(managed);
  std::uint64_t flags = 0;
  if constexpr (is_versioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      fail<ExchangeError>("this ", class_name(request.array), " speaks DLPack ",
                          managed->version.major, '.', managed->version.minor,
                          ", but tensorbus reads only 1.x");
    }
    flags = managed->flags;
  }
  const DLTensor& tensor = managed->dl_tensor;
  Viewed viewed(from_dlpack(tensor, flags), request.array, keeper);
  viewed.pinned = tensor.device.device_type == kDLCUDAHost;
  return viewed;
}

template <class Managed>
Managed* claim(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), capsule_name<Managed>)) return nullptr;
  void* managed = PyCapsule_GetPointer(capsule.ptr(), capsule_name<Managed>);
  PyCapsule_SetName(capsule.ptr(), used_capsule_name<Managed>);
  return static_cast<Managed*>(managed);
}

/// Goes by the capsule's name: some producers take `max_version`, yet give the legacy kind.
Viewed import_capsule(nb::handle capsule, const Request& request) {
  if (auto* managed = claim<DLManagedTensorVersioned>(capsule)) return adopt(managed, request);
  if (auto* managed = claim<DLManagedTensor>(capsule)) return adopt(managed, request);
  fail<ExchangeError>("expected a DLPack capsule that has not been used, not ", describe(capsule));
}

nb::object ask_for_capsule(nb::handle method, nb::handle stream) {
  nb::dict keywords;
  if (!stream.is_none()) keywords["stream"_name] = stream;
  keywords["max_version"_name] = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  try {
    return method(**keywords);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  nb::del(keywords["max_version"_name]);
  return method(**keywords);
}

Device announced_device(nb::handle array) {
  const nb::object method = optional_attribute(array, "__dlpack_device__"_name);
  if (!method) return Device::cpu();
  const nb::object answer = method();
  std::pair<int, int> pair;
  if (!PyTuple_Check(answer.ptr()) || nb::len(answer) != 2 ||
      !nb::try_cast(answer[0], pair.first) || !nb::try_cast(answer[1], pair.second)) {
    fail<ExchangeError>("__dlpack_device__ of ", class_name(array),
                        " must give a pair of integers, not ", describe(answer));
  }
  return from_dlpack(DLDevice{static_cast<DLDeviceType>(pair.first), pair.second});
}

/// The producer has refused. Its `__dlpack__` will say why, in better words.
Viewed fall_back(const Request& request) {
  if (!PyErr_Occurred()) PyErr_SetString(PyExc_BufferError, "the producer gave no tensor");
  nb::python_error error;
  if (!optional_attribute(request.array, "__dlpack__"_name)) throw std::move(error);
  return import_by_protocol(request);
}

Viewed take_from_exchange_api(const Request& request) {
  const DLPackExchangeAPI& api = *request.producer.exchange_api;
  PyObject* array = request.array.ptr();
  // The borrowing call has no flags, and promises nothing of the memory's life. Neither matters for
  // PyTorch, whose owning call would merely hold the same tensor again.
  if (request.producer.library == Library::torch && api.dltensor_from_py_object_no_sync) {
    DLTensor tensor;
    if (api.dltensor_from_py_object_no_sync(array, &tensor) != 0) return fall_back(request);
    return {from_dlpack(tensor), array};
  }
  DLManagedTensorVersioned* managed = nullptr;
  if (api.managed_tensor_from_py_object_no_sync(array, &managed) != 0) return fall_back(request);
  return adopt(managed, request);
}

}  // namespace

Viewed import_exchange_api(const Request& request) {
  Viewed viewed = take_from_exchange_api(request);
  const Tensor& tensor = viewed.tensor;
  if (request.producer.library == Library::torch) {
    check_torch(request.array, tensor.dtype().code);
  }
  if (!tensor.device().is_cpu() && !request.stream.skips_ordering()) {
    viewed.stream = *current_stream(request.producer, tensor.device());
  }
  return viewed;
}

std::optional<Viewed> import_dlpack(const Request& request) {
  if (PyCapsule_CheckExact(request.array.ptr())) return import_capsule(request.array, request);
  const nb::object method = optional_attribute(request.array, "__dlpack__"_name);
  if (!method && request.producer.exchange_api) return import_exchange_api(request);
  if (!method) return {};
  const Device device = announced_device(request.array);
  nb::object stream_number = nb::none();
  Stream valid_on;
  if (device.is_cpu()) {
    // Host producers take no stream.
  } else if (request.stream.skips_ordering()) {
    // JAX would take -1 for a handle.
    if (request.producer.library != Library::jax) stream_number = nb::int_(-1);
  } else if (auto current = current_stream(request.producer, device)) {
    // Ordered by the caller, which unlike the producer leaves a capture intact.
    valid_on = *std::move(current);
    stream_number = nb::int_(-1);
  } else {
    const Stream named = request.stream.resolve(device);
    valid_on = named.device() == device ? named : Stream().on(device);
    stream_number = nb::int_(valid_on.handle());
  }
  Viewed viewed = import_capsule(ask_for_capsule(method, stream_number), request);
  if (viewed.tensor.device() == device) viewed.stream = std::move(valid_on);
  return viewed;
}

}  // namespace tensorbus::python
