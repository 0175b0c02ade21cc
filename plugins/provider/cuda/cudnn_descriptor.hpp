// A thin layer over cuDNN's back-end API, whose every object is a descriptor with attributes.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {

inline void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> cause{};
  cudnnGetLastErrorString(cause.data(), cause.size());
  detail::fail<std::runtime_error>("cuDNN cannot ", action, ": ", cudnnGetErrorString(status), ' ',
                                   cause.data());
}

/// Copies share the descriptor, which keeps alive those that were set as its attributes.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(kind, &made), "create a descriptor");
    state_->handle.reset(made);
  }

  cudnnBackendDescriptor_t get() const { return state_->handle.get(); }

  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set_all(name, type, std::array{value});
  }
  template <class Range>
  Descriptor& set_all(Name name, Type type, const Range& values) {
    check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), std::data(values)),
          "set an attribute");
    return *this;
  }
  Descriptor& set_parts(Name name, const std::vector<Descriptor>& parts) {
    state_->parts.insert(state_->parts.end(), parts.begin(), parts.end());
    return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts));
  }

  /// False if cuDNN does not support what is described.
  bool try_finalize() const { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& finalize() {
    check(cudnnBackendFinalize(get()), "finalize a descriptor");
    return *this;
  }

  template <class T>
  std::vector<T> read(Name name, Type type, std::size_t most = 1) const {
    std::vector<T> values(most);
    values.resize(fill(name, type, values));
    return values;
  }
  std::vector<Descriptor> read_parts(Name name, cudnnBackendDescriptorType_t kind,
                                     std::size_t most) const {
    std::vector<Descriptor> parts;
    while (parts.size() < most) parts.emplace_back(kind);
    std::vector<cudnnBackendDescriptor_t> handles = handles_of(parts);
    const std::size_t count = fill(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
    while (parts.size() > count) parts.pop_back();
    for (Descriptor& part : parts) part.state_->parts.push_back(*this);
    return parts;
  }

 private:
  struct State {
    std::vector<Descriptor> parts;
    Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
  };

  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles(parts.size());
    std::ranges::transform(parts, handles.begin(), &Descriptor::get);
    return handles;
  }

  template <class T>
  std::size_t fill(Name name, Type type, std::vector<T>& values) const {
    std::int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()),
          "read an attribute");
    return std::min<std::size_t>(count, values.size());
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tensorbus::provider::cuda
