// How library threads and blocking calls share the interpreter.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <memory>
#include <utility>

#include <oarlock/function.hpp>
#include <oarlock/interrupt.hpp>
#include <oarlock/types.hpp>

namespace oarlock::python {

namespace nb = nanobind;

/// Gives up the interpreter lock. Nearly any call may come to wait for a Python callback.
///
/// On the main thread the call's waits run signal handlers. What one raises ends the wait, and is
/// raised in place of the call's error, or as soon as the call has returned.
class Unlocked {
 public:
  Unlocked() noexcept;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  bool run_signal_handlers();

  std::unique_ptr<nb::python_error> raised_;
  InterruptGuard guard_;
  PyThreadState* thread_;
};

inline constexpr nb::call_guard<Unlocked> unlocked{};

/// A Python object that any thread may call or drop, at any time. Once the interpreter has begun
/// to exit, calls fail and the reference is left alone.
class Held {
 public:
  explicit Held(nb::handle object) noexcept : object_(object.inc_ref().ptr()) {}
  Held(Held&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Held& operator=(Held&&) = delete;
  ~Held();

  /// `arguments` runs with the lock, and makes a tuple. A Python exception becomes an Error.
  void call(Function<nb::object()> arguments = {}) const { run(std::move(arguments), true); }
  /// As call, where the Error is only logged, so nobody will ask for its cause.
  void notify(Function<nb::object()> arguments) const { run(std::move(arguments), false); }

 private:
  void run(Function<nb::object()> arguments, bool fails_work) const;

  PyObject* object_;
};

inline std::atomic<int> open_recordings{0};

/// The line of Python that called the package, while race checking is on or a recording is open.
/// Needs the lock.
SourceLine caller();

/// The Python exception for `error`.
nb::object exception_for(const Error& error);

void bind_interpreter(nb::module_& module);
void bind_exit_status(nb::module_& module);

}  // namespace oarlock::python
