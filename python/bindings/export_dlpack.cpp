#include "capsule.hpp"
#include "gil.hpp"
#include "import.hpp"
#include "keeper.hpp"
#include "stream.hpp"
#include "support.hpp"
#include "tensor_object.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

/// Makes the deleter release Python's objects at once where that is safe, as consumers expect.
template <class Managed>
Managed* with_prompt_release(Managed* managed) {
  static const auto library_deleter = managed->deleter;
  managed->deleter = [](Managed* self) {
    library_deleter(self);
    release_dropped_objects_if_python_thread();
  };
  return managed;
}

bool is_called_by_torch() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* module = globals ? PyDict_GetItem(globals, "__name__"_name) : nullptr;
  return module && PyUnicode_Check(module) && to_text(module, "__name__").starts_with("torch.");
}

/// Some versions of PyTorch abort on a negative stride. Any library may be handed a bare capsule.
Tensor with_safe_strides(Tensor tensor, bool versioned) {
  if (!runs_backwards(tensor) || (versioned && !is_called_by_torch())) return tensor;
  tensor = without_idle_reversals(tensor);
  if (runs_backwards(tensor)) {
    fail<ExchangeError>("this consumer cannot take the negative strides ", tensor.strides(), " of ",
                        tensor, ": copy it into a contiguous tensor first");
  }
  return tensor;
}

/// Keeps our memory from being published or reused under the consumer's work.
void record_consumer(const Tensor& tensor, const Stream& consumer) {
  if (!consumer || !tensor.storage()) return;
  // DLPack passes a bare handle. PyTorch and JAX never destroy their streams, but CuPy does.
  const Stream of_cupy = cupy_stream(consumer.device());
  record_stream(tensor, of_cupy == consumer ? of_cupy : consumer);
}

Device requested_device(nb::handle dl_device) {
  const Dims pair = to_dims(dl_device, "dl_device");
  if (pair.size() != 2) fail<TypeError>("dl_device must be a pair, not ", describe(dl_device));
  return from_dlpack(DLDevice{static_cast<DLDeviceType>(pair[0]), static_cast<int>(pair[1])});
}

/// The copy is complete on return, or ordered before `consumer` if that is a stream.
Tensor copy_for_export(const Viewed& viewed, Device device, const Stream& consumer) {
  const Tensor source = viewed.share();
  const Stream stream = hand_over(viewed.stream, consumer ? consumer : viewed.stream);
  const WithoutGil released;
  Tensor result = allocate(source.shape(), source.dtype(), device, stream);
  copy(result, source, stream);
  if (!consumer) stream.on(device).synchronize();
  return result;
}

nb::object export_capsule(nb::handle self, nb::handle stream, nb::handle max_version,
                          nb::handle dl_device, nb::handle copy) {
  const Viewed& viewed = viewed_by_self(self);
  const Device device = dl_device.is_none() ? viewed.tensor.device() : requested_device(dl_device);
  const bool copies = device != viewed.tensor.device() || (!copy.is_none() && nb::bool_(copy));
  if (copies && !copy.is_none() && !nb::bool_(copy)) {
    fail<ExchangeError>(viewed.tensor, " cannot reach ", device, " without a copy");
  }
  const Dims version = max_version.is_none() ? Dims{} : to_dims(max_version, "max_version");
  const bool versioned = !version.empty() && version[0] >= DLPACK_MAJOR_VERSION;
  const StreamArgument argument(stream);
  const bool has_stream = !device.is_cpu() && !argument.skips_ordering();
  const Stream consumer = has_stream ? argument.resolve(device).on(device) : Stream();

  const Tensor tensor = copies ? copy_for_export(viewed, device, consumer)
                               : with_safe_strides(viewed.share(), versioned);
  if (!copies) {
    // Some consumers pass -1 for all host memory, though they have no way to wait by themselves.
    if (has_stream || device.is_cpu()) hand_over(viewed.stream, consumer);
    record_consumer(viewed.tensor, consumer);
  }
  if (!versioned) return make_capsule(with_prompt_release(to_legacy_dlpack(tensor)));
  DLManagedTensorVersioned* managed = with_prompt_release(to_dlpack(tensor));
  if (copies) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return make_capsule(managed);
}

int allocate_like(DLTensor* prototype, DLManagedTensorVersioned** out, void* context,
                  void (*set_error)(void*, const char*, const char*)) noexcept {
  try {
    const Dims shape({prototype->shape, static_cast<std::size_t>(prototype->ndim)});
    *out =
        to_dlpack(allocate(shape, from_dlpack(prototype->dtype), from_dlpack(prototype->device)));
    return 0;
  } catch (const std::exception& error) {
    set_error(context, "RuntimeError", error.what());
    return -1;
  }
}

/// The C interface knows one stream for each library, where we have one for each tensor. So the
/// legacy default stream stands for ours, and is ordered after the tensor's.
int export_managed(void* self, DLManagedTensorVersioned** out) noexcept {
  try {
    const Viewed& viewed = viewed_by_self(static_cast<PyObject*>(self));
    const Stream consumer = Stream().on(viewed.tensor.device());
    hand_over(viewed.stream, consumer);
    record_consumer(viewed.tensor, consumer);
    *out = with_prompt_release(to_dlpack(viewed.share()));
    return 0;
  } catch (...) {
    set_python_error();
    return -1;
  }
}

int import_managed(DLManagedTensorVersioned* tensor, void** out) noexcept {
  *out = guarded(
      [&] { return make_tensor_object(import_array({make_capsule(tensor), StreamArgument()})); });
  return *out ? 0 : -1;
}

int name_work_stream(DLDeviceType, std::int32_t, void** stream) noexcept {
  *stream = nullptr;
  return 0;
}

}  // namespace

void add_dlpack_methods(nb::handle type) {
  static DLPackExchangeAPI api{.header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr},
                               .managed_tensor_allocator = allocate_like,
                               .managed_tensor_from_py_object_no_sync = export_managed,
                               .managed_tensor_to_py_object_no_sync = import_managed,
                               .dltensor_from_py_object_no_sync = nullptr,
                               .current_work_stream = name_work_stream};
  type.attr("__dlpack_c_exchange_api__") = checked(PyCapsule_New(&api, exchange_api_name, nullptr));
  add_method(type, "__dlpack__", export_capsule, nb::kw_only(), "stream"_a = nb::none(),
             "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
             "A DLPack capsule, as the array API defines it. `stream` is the consumer's.");
  add_method(
      type, "__dlpack_device__",
      [](nb::handle self) {
        const DLDevice device = to_dlpack(viewed_by_self(self).tensor.device());
        return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
      },
      "DLPack's device type and index.");
}

}  // namespace tensorbus::python
