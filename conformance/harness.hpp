#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <oarlock/oarlock.hpp>

/// Defines a test of one promise, named "topic: a sentence". Its body has `device`.
#define PROMISE(name) PROMISE_NUMBERED(name, __COUNTER__)
#define PROMISE_NUMBERED(name, number) PROMISE_DEFINED(name, number)
#define PROMISE_DEFINED(name, number)                                      \
  static void promise_##number(Device device);                             \
  static const Registration registration_##number(name, promise_##number); \
  static void promise_##number([[maybe_unused]] Device device)

/// A check that fails ends the test. Inside a task or a call it fails the stream, with its text.
#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)
#define CHECK_EQ(actual, ...) check_equal(actual, __VA_ARGS__, #actual)
/// The expression throws ErrorCode::code. Add .naming(text) for what the message must hold.
#define CHECK_FAILS(code, ...) check_fails(ErrorCode::code, ATTEMPT(__VA_ARGS__))
#define ATTEMPT(...) [&] { static_cast<void>(__VA_ARGS__); }

namespace oarlock::conformance {

struct Registration {
  Registration(const char* name, void (*body)(Device));
};

/// Borrows a callable for the length of a call; far cheaper to compile than std::function.
class Action {
 public:
  template <class Callable>
  Action(const Callable& callable)
      : callable_(&callable),
        call_([](const void* it) { (*static_cast<const Callable*>(it))(); }) {}
  void operator()() const { call_(callable_); }

 private:
  const void* callable_;
  void (*call_)(const void*);
};

[[noreturn]] void fail(const std::string& what, SourceLine where = SourceLine::here());
[[noreturn]] void skip(const std::string& reason);
void check(bool holds, const char* condition, SourceLine where = SourceLine::here());

template <class T>
std::string describe(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(value);
  } else {
    return '"' + std::string(value) + '"';
  }
}

template <class T>
void check_equal(const T& actual, const std::type_identity_t<T>& expected, const char* expression,
                 SourceLine where = SourceLine::here()) {
  if (actual == expected) return;
  fail(std::string(expression) + " is " + describe(actual) + ", not " + describe(expected), where);
}

struct Message {
  std::string text;
  const Message& naming(std::string_view part, SourceLine where = SourceLine::here()) const;
};

[[nodiscard]] std::optional<Error> error_from(Action action);
Message check_fails(ErrorCode code, Action action, SourceLine where = SourceLine::here());

/// Skips the test, with the error's message, if the action is ErrorCode::unsupported.
void skip_if_unsupported(Action action);

}  // namespace oarlock::conformance
