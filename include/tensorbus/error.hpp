#pragma once

#include <stdexcept>

#include "tensorbus/export.hpp"

namespace tensorbus {

/// The base of all that tensorbus throws.
class TENSORBUS_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The call is wrong, and would be wrong again. Python raises `ValueError`.
class TENSORBUS_API ArgumentError : public Error {
 public:
  using Error::Error;
};

/// Memory cannot be handed over as it is, without a copy. Python raises `BufferError`.
class TENSORBUS_API ExchangeError : public Error {
 public:
  using Error::Error;
};

/// The time allowed ran out. Nothing was done, and the call can be repeated.
class TENSORBUS_API TimeoutError : public Error {
 public:
  using Error::Error;
};

/// A memory limit or a reader's quota is reached. The call works again once messages are released.
class TENSORBUS_API LimitError : public Error {
 public:
  using Error::Error;
};

/// The handle was closed, before the call or during it.
class TENSORBUS_API ClosedError : public Error {
 public:
  using Error::Error;
};

}  // namespace tensorbus
