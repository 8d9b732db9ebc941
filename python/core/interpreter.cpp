#include "interpreter.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include <oarlock/device.hpp>
#include <oarlock/diagnostics.hpp>

namespace oarlock::python {
namespace {

using Clock = std::chrono::steady_clock;

// Set once, and never released.
nb::handle make_error, run_callback, package_folder, file_names;

std::atomic<bool> interpreter_closed{false};
std::atomic<int> threads_in_python{0};
thread_local int callback_depth = 0;
thread_local std::optional<bool> is_main_thread;
nb::python_error* from_signal_handler = nullptr;  // not yet raised; guarded by the lock

// Before 3.14, an exiting interpreter ends a thread that asks for its lock by unwinding it, which
// would abort the process at the first noexcept frame. Such a thread sleeps here instead.
template <class Body>
[[gnu::noinline]] void park_if_ended(Body body) {
  struct Parking {
    bool returned = false;
    ~Parking() {
      while (!returned && std::uncaught_exceptions() == exceptions) ::pause();
    }
    int exceptions = std::uncaught_exceptions();
  } parking;
  body();
  parking.returned = true;
}

// Runs `body` with the lock, unless the interpreter has begun to exit.
template <class Body>
bool with_interpreter(Body body) {
  struct Visit {
    Visit() { ++threads_in_python; }
    ~Visit() {
      if (lock) park_if_ended([&] { PyGILState_Release(*lock); });
      --threads_in_python;
    }
    std::optional<PyGILState_STATE> lock;
  } visit;
  if (interpreter_closed) return false;
  park_if_ended([&] {
    visit.lock = PyGILState_Ensure();
    body();
  });
  return true;
}

void close_interpreter(bool success) {
  const bool stalled = !prepare_exit(success) && success;
  interpreter_closed = true;
  // Bounded, because a callback may never return. One that has stalled has had its time.
  const auto deadline = Clock::now() + std::chrono::milliseconds(stalled ? 100 : 2000);
  while (threads_in_python > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool on_main_thread() {
  if (!is_main_thread) is_main_thread = ::syscall(SYS_gettid) == ::getpid();
  return *is_main_thread;
}

int raise_from_signal_handler(void* /*unused*/ = nullptr) {
  const std::unique_ptr<nb::python_error> raised(std::exchange(from_signal_handler, nullptr));
  if (!raised) return 0;
  raised->restore();
  return -1;
}

std::optional<Error> outcome_of(PyObject* callable, nb::handle arguments, bool fails_work) {
  ++callback_depth;
  PyObject* returned = nullptr;
  park_if_ended([&] {
    returned = PyObject_CallFunctionObjArgs(run_callback.ptr(), callable, arguments.ptr(),
                                            fails_work ? Py_True : Py_False, nullptr);
  });
  --callback_depth;
  if (returned == nullptr) {
    // The main thread was running the work, and its own code must see the interrupt too.
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) PyErr_SetInterrupt();
    PyErr_Clear();
    return Error(ErrorCode::task_failed, "the Python callback was interrupted");
  }
  const nb::object failure = nb::steal(returned);
  if (failure.is_none()) return std::nullopt;
  return Error(static_cast<ErrorCode>(nb::cast<int>(failure[0])),
               nb::cast<nb::bytes>(failure[1]).c_str(), nb::cast<std::int64_t>(failure[2]));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (on_main_thread() && raise_from_signal_handler() != 0) return;
    try {
      const nb::object exception = exception_for(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    } catch (nb::python_error& interruption) {
      interruption.restore();
    }
  }
}

}  // namespace

Unlocked::Unlocked() noexcept
    : guard_(on_main_thread() ? Function<bool()>([this] { return run_signal_handlers(); })
                              : nullptr),
      thread_(PyEval_SaveThread()) {}

Unlocked::~Unlocked() {
  park_if_ended([&] { PyEval_RestoreThread(thread_); });
  if (raised_ == nullptr) return;
  delete std::exchange(from_signal_handler, raised_.release());
  Py_AddPendingCall(raise_from_signal_handler, nullptr);
}

bool Unlocked::run_signal_handlers() {
  if (raised_ != nullptr) return true;
  const PyGILState_STATE lock = PyGILState_Ensure();
  if (PyErr_CheckSignals() != 0) raised_ = std::make_unique<nb::python_error>();
  PyGILState_Release(lock);
  return raised_ != nullptr;
}

Held::~Held() {
  if (object_ != nullptr) with_interpreter([&] { Py_DECREF(object_); });
}

void Held::run(Function<nb::object()> arguments, bool fails_work) const {
  std::optional<Error> failure;
  const bool ran = with_interpreter([&] {
    failure = outcome_of(object_, arguments ? arguments() : nb::object(nb::tuple()), fails_work);
  });
  if (!ran) throw Error(ErrorCode::task_failed, "Python is exiting, so its callback was skipped");
  if (failure) throw Error(*failure);
}

SourceLine caller() {
  if (!race_checking() && open_recordings == 0) return {};
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const nb::object file = frame.attr("f_code").attr("co_filename");
    if (nb::cast<bool>(file.attr("startswith")(package_folder))) continue;
    const nb::object kept =
        file_names.attr("setdefault")(file, file.attr("encode")("utf-8", "replace"));
    return {PyBytes_AsString(kept.ptr()),
            PyFrame_GetLineNumber(reinterpret_cast<PyFrameObject*>(frame.ptr()))};
  }
  return {};
}

nb::object exception_for(const Error& error) {
  return make_error(static_cast<int>(error.code()), nb::bytes(error.what()), error.vendor_code());
}

void bind_interpreter(nb::module_& module) {
  nb::set_leak_warnings(false);  // what is held at exit is left alone on purpose
  nb::register_exception_translator(translate);
  ::pthread_atfork(nullptr, nullptr, [] {
    threads_in_python = callback_depth;
    is_main_thread = true;
  });
  file_names = nb::dict().release();
  module.def("install", [](nb::handle errors, nb::handle callbacks, nb::handle folder) {
    make_error = errors.inc_ref();
    run_callback = callbacks.inc_ref();
    package_folder = folder.inc_ref();
  });
  module.def("close_interpreter", close_interpreter, unlocked);
  module.def("on_main_thread", on_main_thread);
  module.def("inside_callback", [] { return callback_depth > 0; });
}

}  // namespace oarlock::python
