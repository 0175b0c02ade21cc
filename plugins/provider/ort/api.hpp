#pragma once

#include <onnxruntime_c_api.h>
#include <tensorbus_provider.h>

#include <exception>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace tensorbus::provider {

/// One copy of ONNX Runtime. A process may hold two that both load this library, so it is never a
/// global, and the C++ wrappers, which use one, are avoided.
class Api {
 public:
  explicit Api(const OrtApi& api) : ep(api.GetEpApi()), api_(&api) {}

  const OrtApi* operator->() const { return api_; }

  void check(OrtStatus* status) const {
    if (status == nullptr) return;
    const auto owned = own(status, api_->ReleaseStatus);
    throw std::runtime_error(api_->GetErrorMessage(status));
  }

  /// Calls a function whose last parameter is its result.
  template <class Result, class Function, class... Arguments>
  Result get(Function function, Arguments... arguments) const {
    Result result{};
    check(function(arguments..., &result));
    return result;
  }

  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;
  template <class T>
  static Owned<T> own(T* object, void (*release)(T*)) {
    return {object, release};
  }

  /// The boundary of every call from ONNX Runtime: an exception becomes a status.
  template <class Action>
  OrtStatus* guard(Action action) const noexcept {
    try {
      action();
      return nullptr;
    } catch (const std::invalid_argument& error) {
      return status(ORT_INVALID_ARGUMENT, error);
    } catch (const std::exception& error) {
      return status(ORT_FAIL, error);
    }
  }

  void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& text) const {
    api_->ReleaseStatus(
        api_->Logger_LogMessage(logger, level, text.c_str(), "tensorbus", 0, "provider"));
  }

  const OrtEpApi* const ep;

 private:
  OrtStatus* status(OrtErrorCode code, const std::exception& error) const {
    return api_->CreateStatus(code,
                              (std::string(TENSORBUS_PROVIDER_NAME ": ") + error.what()).c_str());
  }

  const OrtApi* api_;
};

inline std::span<const std::int64_t> shape_of(const Api& api, const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const std::int64_t* shape = nullptr;
  std::size_t rank = 0;
  api.check(api->GetTensorElementTypeAndShapeDataReference(tensor, &type, &shape, &rank));
  return {shape, rank};
}

/// The entries whose keys start with `prefix`, without it.
inline std::map<std::string, std::string> entries_of(const Api& api, const OrtKeyValuePairs* pairs,
                                                     std::string_view prefix = {}) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  if (pairs != nullptr) api->GetKeyValuePairs(pairs, &keys, &values, &count);
  std::map<std::string, std::string> entries;
  for (std::size_t i = 0; i < count; ++i) {
    if (std::string_view(keys[i]).starts_with(prefix)) entries[keys[i] + prefix.size()] = values[i];
  }
  return entries;
}

}  // namespace tensorbus::provider
