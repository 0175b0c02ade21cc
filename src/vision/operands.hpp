#pragma once

#include <initializer_list>
#include <vector>

#include "memory/plugin_kernels.h"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/stream.hpp"

namespace tensorbus::vision {

/// Of a frame, an input or a mask.
inline constexpr int longest_side = 1 << 15;
/// Of classes, of candidates, and of rows to rank.
inline constexpr int most_items = 1 << 24;

inline constexpr std::initializer_list<DType> float_dtypes{dtypes::float32, dtypes::float16,
                                                           dtypes::bfloat16};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  detail::fail<ArgumentError>(parts...);
}

/// Drops leading axes of length 1, down to `rank`.
template <class View>
View without_batch(View view, std::size_t rank) {
  while (view.rank() > rank && view.shape()[0] == 1) view = view.select(0, 0);
  return view;
}

void require_dtype(const char* name, const TensorView& tensor, std::initializer_list<DType> dtypes);
/// An extent from 1 to `most`.
int checked_extent(const char* name, std::int64_t extent, int most);

/// The tensors of one call, and their order on its stream. Make it once the shapes are checked.
class Operands {
 public:
  /// The work is done where `source` lies.
  Operands(const char* name, const Tensor& source, const Stream& stream);

  bool are_on_host() const { return device_.is_cpu(); }
  const Stream& stream() const { return stream_; }

  // These take up to three axes.
  TensorbusArray read(const char* name, const Tensor& tensor);
  TensorbusArray write(const char* name, const Tensor& tensor);
  /// Keeps a tensor until the work is done, and orders the work after its other streams.
  void use(const Tensor& tensor);

  void launch(const TensorbusKernel& kernel) const;
  /// With no stream named, the caller could not wait for results on the host: this does.
  void finish() const;

 private:
  void* address_for_gpu(const char* name, const Tensor& tensor) const;

  const char* source_name_;
  const Tensor& source_;
  Device device_;
  Stream stream_;
  bool is_stream_named_;
  bool writes_to_host_ = false;
  std::vector<Ref<Storage>> foreign_owners_;
};

}  // namespace tensorbus::vision
