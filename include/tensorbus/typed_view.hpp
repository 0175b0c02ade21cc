#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tensorbus/export.hpp"
#include "tensorbus/tensor.hpp"

#if defined(__CUDACC__)
#define TENSORBUS_HOST_DEVICE __host__ __device__
#else
#define TENSORBUS_HOST_DEVICE
#endif

// NOLINTBEGIN(readability-identifier-naming): CUDA's own types, declared without its headers.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(readability-identifier-naming)

namespace tensorbus {

namespace detail {

template <class T>
constexpr DType arithmetic_dtype() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "specialise tensorbus::dtype_of for this element type");
  const DTypeCode code = std::is_same_v<T, bool>       ? DTypeCode::boolean
                         : std::is_floating_point_v<T> ? DTypeCode::floating
                         : std::is_signed_v<T>         ? DTypeCode::signed_int
                                                       : DTypeCode::unsigned_int;
  return {code, sizeof(T) * 8};
}

TENSORBUS_API void require_layout(const TensorView& view, DType dtype, std::size_t rank,
                                  std::size_t address_multiple);

}  // namespace detail

/// The dtype of a C++ type. Specialise it for element types of your own.
template <class T>
inline constexpr DType dtype_of = detail::arithmetic_dtype<T>();
template <>
inline constexpr DType dtype_of<std::complex<float>> = dtypes::complex64;
template <>
inline constexpr DType dtype_of<std::complex<double>> = dtypes::complex128;
template <>
inline constexpr DType dtype_of<__half> = dtypes::float16;
template <>
inline constexpr DType dtype_of<__nv_bfloat16> = dtypes::bfloat16;
template <>
inline constexpr DType dtype_of<__nv_fp8_e4m3>{DTypeCode::float8_e4m3fn, 8};
template <>
inline constexpr DType dtype_of<__nv_fp8_e5m2>{DTypeCode::float8_e5m2, 8};

/// A view whose element type and rank are part of its type. It is a pointer and a few integers:
/// pass it by value, to a CUDA kernel too. It keeps nothing alive, and checks no index.
///
///     const TypedView<const std::uint8_t, 3> image(message.tensor());
///     const std::uint8_t red = image(y, x, 0);
template <class T, std::size_t Rank>
class TypedView {
 public:
  TypedView() = default;
  /// These throw `ArgumentError` for another dtype or rank, a misaligned address, or, unless `T` is
  /// const, read-only memory. The caller sees to it that the memory lies where it is used.
  explicit TypedView(const TensorView& view) { refer_to(view); }
  explicit TypedView(const Tensor& tensor) { refer_to(tensor); }

  /// The same elements, read-only.
  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  TENSORBUS_HOST_DEVICE TypedView(const TypedView<Mutable, Rank>& other)
      : TypedView(other.data_, other.shape_, other.strides_) {}

  template <class... Indices>
    requires(sizeof...(Indices) == Rank && (std::is_integral_v<Indices> && ...))
  TENSORBUS_HOST_DEVICE T& operator()(Indices... indices) const {
    std::int64_t offset = 0;
    [[maybe_unused]] std::size_t axis = 0;
    ((offset += static_cast<std::int64_t>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// One position of the first axis: a view of the other axes, or an element if there are none.
  TENSORBUS_HOST_DEVICE decltype(auto) operator[](std::int64_t index) const
    requires(Rank > 0)
  {
    if constexpr (Rank == 1) {
      return (*this)(index);
    } else {
      return TypedView<T, Rank - 1>(data_ + index * strides_[0], shape_ + 1, strides_ + 1);
    }
  }

  TENSORBUS_HOST_DEVICE T* data() const { return data_; }
  TENSORBUS_HOST_DEVICE static constexpr std::size_t rank() { return Rank; }
  TENSORBUS_HOST_DEVICE std::int64_t extent(std::size_t axis) const { return shape_[axis]; }
  /// In elements.
  TENSORBUS_HOST_DEVICE std::int64_t stride(std::size_t axis) const { return strides_[axis]; }
  TENSORBUS_HOST_DEVICE std::int64_t size() const {
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis != Rank; ++axis) count *= shape_[axis];
    return count;
  }

 private:
  template <class, std::size_t>
  friend class TypedView;

  TENSORBUS_HOST_DEVICE TypedView(T* data, const std::int64_t* shape, const std::int64_t* strides)
      : data_(data) {
    for (std::size_t axis = 0; axis != Rank; ++axis) {
      shape_[axis] = shape[axis];
      strides_[axis] = strides[axis];
    }
  }

  template <class View>
  void refer_to(const View& view) {
    detail::require_layout(view, dtype_of<std::remove_cv_t<T>>, Rank, alignof(T));
    if constexpr (std::is_const_v<T>) {
      *this = {static_cast<T*>(view.data()), view.shape().data(), view.strides().data()};
    } else {
      *this = {static_cast<T*>(view.mutable_data()), view.shape().data(), view.strides().data()};
    }
  }

  // Plain arrays, since device code cannot call `std::array`'s members.
  T* data_ = nullptr;
  std::int64_t shape_[Rank > 0 ? Rank : 1]{};
  std::int64_t strides_[Rank > 0 ? Rank : 1]{};
};

}  // namespace tensorbus
