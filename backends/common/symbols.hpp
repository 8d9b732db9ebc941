#pragma once

#include <string>
#include <type_traits>

#include "base/dynamic_library.hpp"

// A vendor's functions are declared once, as a list of X(name, need, signature). The list gives
// the table that a backend calls, and the comparison with an SDK's own headers.
namespace oarlock::backend {

enum class Need { required, optional };

template <class Signature>
struct Symbol;

template <class Result, class... Parameters>
struct Symbol<Result(Parameters...)> {
  const char* name;
  Result (*function)(Parameters...) = nullptr;

  void bind(const base::DynamicLibrary& library, Need need) {
    if (need == Need::required) {
      library.require(function, {name});
    } else {
      library.bind(function, {name});
    }
  }
  /// Becomes `newer`, where the library has that.
  void prefer(const Symbol& newer) {
    if (newer) *this = newer;
  }

  explicit operator bool() const { return function != nullptr; }
  Result operator()(Parameters... arguments) const { return function(arguments...); }
};

/// The file of a vendor's runtime. Its other libraries are looked for in the same folder.
struct RuntimeFile {
  std::string path, folder;

  /// Also tells the entry `start`'s caller, so that a later problem can name the file.
  void note(const base::DynamicLibrary& file, const char** library) {
    path = file.path();
    folder = file.folder();
    *library = path.c_str();
  }
};

/// Calls a function whose status is 0 for success, and hands any other status to `Raise`.
template <auto Raise>
struct Checked {
  template <class... Parameters>
  void operator()(const Symbol<int(Parameters...)>& symbol,
                  std::type_identity_t<Parameters>... arguments) const {
    check(symbol.name, symbol(arguments...));
  }
  static void check(const char* name, int status) {
    if (status != 0) [[unlikely]] {
      Raise(name, status);
    }
  }
};

/// A symbol whose plain call is a checked one.
template <auto Raise, class Signature>
struct CheckedSymbol;

template <auto Raise, class... Parameters>
struct CheckedSymbol<Raise, int(Parameters...)> : Symbol<int(Parameters...)> {
  constexpr CheckedSymbol(const char* symbol, int (*address)(Parameters...) = nullptr)
      : Symbol<int(Parameters...)>{symbol, address} {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...)); }
  /// For a caller that reads the status itself, and may then `check` it.
  int unchecked(Parameters... arguments) const { return this->function(arguments...); }
  void check(int status) const { Checked<Raise>::check(this->name, status); }
};

}  // namespace oarlock::backend

#define OARLOCK_DECLARE_SYMBOL(name, need, ...) ::oarlock::backend::Symbol<__VA_ARGS__> name{#name};
#define OARLOCK_BIND_SYMBOL(name, need, ...) name.bind(library, ::oarlock::backend::Need::need);

/// The members of a struct that holds each function of `LIST`, and `bind` to find them.
#define OARLOCK_SYMBOLS(LIST)  \
  LIST(OARLOCK_DECLARE_SYMBOL) \
  void bind(const ::oarlock::base::DynamicLibrary& library) { LIST(OARLOCK_BIND_SYMBOL) }
