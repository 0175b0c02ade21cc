#include "gil.hpp"

namespace tensorbus::python {
namespace {

/// Before Python 3.14, taking the GIL from an interpreter that has ended unwinds the thread, which
/// C++ frames answer with an abort. Such a thread stays here instead, as in later versions.
[[gnu::noinline]] void take_gil_or_park(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace

WithoutGil::~WithoutGil() { take_gil_or_park(state_); }

}  // namespace tensorbus::python
