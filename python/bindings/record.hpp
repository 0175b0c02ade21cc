#pragma once

#include "support.hpp"

namespace tensorbus::python {

/// Binds a struct of results as a class whose fields are read-only, and which its repr lists.
template <class Struct>
class Record {
 public:
  Record(nb::module_& module, const char* name, const char* doc) : class_(module, name, doc) {
    class_.attr("_fields") = fields_;
    class_.def("__repr__", [name](nb::handle self) {
      std::string text;
      for (const nb::handle field : nb::object(self.attr("_fields"))) {
        text += detail::concat(text.empty() ? "" : ", ", to_text(field, "a field"), '=',
                               nb::repr(self.attr(field)).c_str());
      }
      return from_text(detail::concat(name, '(', text, ')'));
    });
  }

  template <class Value>
  Record& field(const char* name, Value Struct::* member, const char* doc) {
    return computed(
        name,
        [member](const Struct& self) {
          if constexpr (std::is_same_v<Value, std::string>) {
            return from_text(self.*member);
          } else {
            return self.*member;
          }
        },
        doc);
  }

  template <class Read>
  Record& computed(const char* name, Read read, const char* doc) {
    fields_.append(name);
    class_.def_prop_ro(name, read, doc);
    return *this;
  }

 private:
  nb::class_<Struct> class_;
  nb::list fields_;
};

}  // namespace tensorbus::python
