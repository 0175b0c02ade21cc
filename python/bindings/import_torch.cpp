#include "import.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

/// A method without arguments, called with none of Python's dispatch if it is written in C.
class Method {
 public:
  Method(nb::handle instance, nb::handle type, const char* name) : unbound_(type.attr(name)) {
    const nb::object bound = unbound_.attr("__get__")(instance, type);
    if (PyCFunction_Check(bound.ptr()) && PyCFunction_GetFlags(bound.ptr()) == METH_NOARGS) {
      direct_ = PyCFunction_GetFunction(bound.ptr());
    }
  }

  bool is_true_for(nb::handle instance) const {
    return (direct_ ? checked(direct_(instance.ptr(), nullptr)) : unbound_(instance)).is(Py_True);
  }

 private:
  nb::object unbound_;
  PyCFunction direct_ = nullptr;
};

/// The bits of a tensor that its exports leave out. They are looked up once, since that takes as
/// long as reading them.
class TorchBits {
 public:
  static const TorchBits& get(nb::handle tensor) {
    static const TorchBits* bits = nullptr;  // Not a guarded static: making it may yield the GIL.
    if (!bits)
      bits = new TorchBits(tensor, nb::object(nb::module_::import_("torch").attr("Tensor")));
    return *bits;
  }

  bool requires_grad(nb::handle tensor) const {
    return checked(read_(requires_grad_.ptr(), tensor.ptr(), nullptr)).is(Py_True);
  }
  bool is_conj(nb::handle tensor) const { return is_conj_.is_true_for(tensor); }
  bool is_neg(nb::handle tensor) const { return is_neg_.is_true_for(tensor); }

 private:
  TorchBits(nb::handle tensor, nb::handle type)
      : is_conj_(tensor, type, "is_conj"),
        is_neg_(tensor, type, "is_neg"),
        requires_grad_(type.attr("requires_grad")),
        read_(reinterpret_cast<descrgetfunc>(
            PyType_GetSlot(Py_TYPE(requires_grad_.ptr()), Py_tp_descr_get))) {
    if (!read_) fail<Error>("torch.Tensor.requires_grad is no property in this PyTorch");
  }

  Method is_conj_;
  Method is_neg_;
  nb::object requires_grad_;
  descrgetfunc read_;
};

}  // namespace

void check_torch(nb::handle tensor, DTypeCode code) {
  const bool is_whole = code == DTypeCode::unsigned_int || code == DTypeCode::signed_int;
  const TorchBits& bits = TorchBits::get(tensor);
  if (!is_whole && bits.requires_grad(tensor)) {
    fail<ExchangeError>("cannot view a tensor that requires gradients: pass tensor.detach()");
  }
  if (code == DTypeCode::complex && bits.is_conj(tensor)) {
    fail<ExchangeError>("cannot view a tensor with the conjugate bit set, since its memory holds ",
                        "other values: pass tensor.resolve_conj()");
  }
  if (bits.is_neg(tensor)) {
    fail<ExchangeError>("cannot view a tensor with the negative bit set, since its memory holds ",
                        "other values: pass tensor.resolve_neg()");
  }
}

nb::object resolve_torch(nb::handle tensor) {
  const TorchBits& bits = TorchBits::get(tensor);
  nb::object resolved = nb::borrow(tensor);
  if (bits.requires_grad(resolved)) resolved = call_method(resolved, "detach"_name);
  if (bits.is_conj(resolved)) resolved = call_method(resolved, "resolve_conj"_name);
  if (bits.is_neg(resolved)) resolved = call_method(resolved, "resolve_neg"_name);
  return resolved;
}

}  // namespace tensorbus::python
