// CPython does not tell atexit hooks the status that SystemExit carries, and Python callbacks
// cannot run by the time that C's hooks are told. But to exit, the interpreter reads the
// exception's `code` with no Python frame on the stack, which no program can. So that read is noted
// here. If a later CPython does otherwise, every SystemExit counts as a success, and no work is
// lost.
#include "bindings.hpp"
#include "interpreter.hpp"

namespace oarlock::python {
namespace {

bool exits_with_failure = false;
getattrofunc plain_getattr = nullptr;

PyObject* noting_getattr(PyObject* exception, PyObject* name) {
  PyObject* value = plain_getattr(exception, name);
  if (value != nullptr && PyUnicode_CompareWithASCIIString(name, "code") == 0 &&
      PyEval_GetFrame() == nullptr) {
    int overflow = 0;
    const bool zero = PyLong_Check(value) && PyLong_AsLongAndOverflow(value, &overflow) == 0;
    exits_with_failure = value != Py_None && !zero;
  }
  return value;
}

#if PY_VERSION_HEX < 0x030c0000
// Before 3.12, sys.exit makes no exception object unless something catches it.
PyObject* (*plain_exit)(PyObject*, PyObject* const*, Py_ssize_t) = nullptr;

PyObject* exit_with_an_object(PyObject* module, PyObject* const* arguments, Py_ssize_t count) {
  plain_exit(module, arguments, count);
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyErr_Restore(type, value, traceback);
  return nullptr;
}

void make_exit_raise_an_object() {
  PyModuleDef* sys = PyModule_GetDef(nb::module_::import_("sys").ptr());
  for (PyMethodDef* method = sys->m_methods; method->ml_name != nullptr; ++method) {
    if (std::string_view(method->ml_name) != "exit" || method->ml_flags != METH_FASTCALL) continue;
    using Erased = void (*)();
    plain_exit = reinterpret_cast<decltype(plain_exit)>(reinterpret_cast<Erased>(method->ml_meth));
    method->ml_meth = reinterpret_cast<PyCFunction>(reinterpret_cast<Erased>(exit_with_an_object));
  }
}
#else
void make_exit_raise_an_object() {}
#endif

}  // namespace

void bind_exit_status(nb::module_& module) {
  if (plain_getattr == nullptr) {
    auto* type = reinterpret_cast<PyTypeObject*>(PyExc_SystemExit);
    plain_getattr = std::exchange(type->tp_getattro, noting_getattr);
    PyType_Modified(type);
    make_exit_raise_an_object();
  }
  module.def("exits_with_failure", [] { return exits_with_failure; });
}

}  // namespace oarlock::python
