#include <new>

#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

// Kept for good, since an error may be raised while the interpreter ends.
PyObject* error_type = nullptr;
PyObject* limit_error_type = nullptr;
PyObject* closed_error_type = nullptr;

void set_error(PyObject* type, const std::exception& error) {
  PyErr_SetObject(type, from_text(error.what()).ptr());
}

/// Throws again what is not ours.
void translate(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const TypeError& error) {
    set_error(PyExc_TypeError, error);
  } catch (const ArgumentError& error) {
    set_error(PyExc_ValueError, error);
  } catch (const ExchangeError& error) {
    set_error(PyExc_BufferError, error);
  } catch (const TimeoutError& error) {
    set_error(PyExc_TimeoutError, error);
  } catch (const LimitError& error) {
    set_error(limit_error_type, error);
  } catch (const ClosedError& error) {
    set_error(closed_error_type, error);
  } catch (const Error& error) {
    set_error(error_type, error);
  }
}

PyObject* add_error(nb::module_& module, const char* name, PyObject* base, const char* doc) {
  const std::string full_name = detail::concat("tensorbus.", name);
  nb::object type = checked(PyErr_NewExceptionWithDoc(full_name.c_str(), doc, base, nullptr));
  module.attr(name) = type;
  return type.release().ptr();
}

}  // namespace

void set_python_error() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::out_of_range& error) {
    set_error(PyExc_IndexError, error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(error_type, error);
  }
}

void bind_errors(nb::module_& module) {
  error_type = add_error(module, "Error", PyExc_RuntimeError,
                         "A failure that is neither a wrong argument, a timeout, nor a failed "
                         "exchange of memory.");
  limit_error_type = add_error(module, "LimitError", error_type,
                               "A memory limit or a reader's quota is reached. The call works "
                               "again once messages are released.");
  closed_error_type = add_error(module, "ClosedError", error_type,
                                "The handle was closed, before the call or during it.");
  nb::register_exception_translator(translate);
}

}  // namespace tensorbus::python
