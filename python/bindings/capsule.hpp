#pragma once

#include "support.hpp"
#include "tensorbus/dlpack.hpp"

namespace tensorbus::python {

template <class Managed>
inline constexpr bool is_versioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
inline constexpr const char* capsule_name =
    is_versioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
inline constexpr const char* used_capsule_name =
    is_versioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";
inline constexpr const char* exchange_api_name = "dlpack_exchange_api";

/// A capsule that owns `managed` until a consumer takes it. Takes ownership even when it throws.
template <class Managed>
nb::object make_capsule(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, capsule_name<Managed>, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, capsule_name<Managed>)) return;
    auto* unclaimed = static_cast<Managed*>(PyCapsule_GetPointer(self, capsule_name<Managed>));
    const nb::error_scope keep_current_error;
    if (unclaimed->deleter) unclaimed->deleter(unclaimed);
  });
  if (!capsule && managed->deleter) managed->deleter(managed);
  return checked(capsule);
}

}  // namespace tensorbus::python
