// `torch.device(0)` names the accelerator, which the script must see as "cuda".
//
// The class can be neither subclassed nor assigned to, and too much of PyTorch knows it by identity
// for another to take its name. So its constructor's slot is replaced.
#pragma once

#include <c10/util/Exception.h>

#include "script.hpp"

extern "C" {
void* PyType_GetSlot(void* type, int slot);
void* PyObject_CallFunctionObjArgs(void* callable, ...);
}

namespace oarlock::pytorch {

/// From now on `type(*arguments)` gives `revise(made, arguments)`. Call it once.
inline void revise_constructor(void* type, void* revise) {
  using Constructor = void* (*)(void* type, void* arguments, void* keywords);
  constexpr int new_slot = 65;  // Py_tp_new
  constexpr int words = 48;     // fewer than any release's type object has
  static void* const original = PyType_GetSlot(type, new_slot);
  static void* const reviser = revise;
  Py_IncRef(reviser);
  auto* const fields = static_cast<void**>(type);
  void** const slot = std::find(fields, fields + words, original);
  TORCH_CHECK(original != nullptr && slot != fields + words,
              "oarlock cannot find the constructor of torch.device in this Python");
  const Constructor revised = [](void* of, void* arguments, void* keywords) -> void* {
    void* made = reinterpret_cast<Constructor>(original)(of, arguments, keywords);
    if (made == nullptr) return nullptr;
    void* result = PyObject_CallFunctionObjArgs(reviser, made, arguments, nullptr);
    Py_DecRef(made);
    return result;
  };
  *slot = reinterpret_cast<void*>(revised);
}

}  // namespace oarlock::pytorch
