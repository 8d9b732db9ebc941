#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "common/symbols.hpp"

// We write int for the vendors' enums and void* for their handles, so types are compared by how
// they are passed.
namespace oarlock::backend::sdk {

/// The type of a name that this SDK does not declare.
struct Absent {};

template <class T>
concept Whole = std::is_integral_v<T> || std::is_enum_v<T>;

template <class Ours, class Theirs>
constexpr bool passes_as() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    return std::is_void_v<Target> || passes_as<Target, TheirTarget>();
  } else if constexpr (Whole<Ours> && Whole<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_same_v<Ours, bool> == std::is_same_v<Theirs, bool>;
  } else if constexpr (std::is_class_v<Ours> && std::is_class_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else {
    return false;
  }
}

template <class Result, class... Ours, class TheirResult, class... Theirs>
constexpr bool calls_as(Result (*)(Ours...), TheirResult (*)(Theirs...), Need) {
  if constexpr (sizeof...(Ours) != sizeof...(Theirs)) {
    return false;
  } else {
    const bool result_fits = passes_as<Result, TheirResult>() ||
                             (std::is_void_v<Result> && Whole<TheirResult>);  // we may ignore it
    return result_fits && (passes_as<Ours, Theirs>() && ...);
  }
}

template <class Ours>
constexpr bool calls_as(Ours*, const Absent*, Need need) {
  return need == Need::optional;
}

constexpr bool equals(std::int64_t, Absent) { return true; }
constexpr bool equals(std::int64_t ours, std::int64_t theirs) { return ours == theirs; }

}  // namespace oarlock::backend::sdk

// `::name` finds the SDK's own declaration, and only without one looks in the namespace `absent`.
namespace absent {}
using namespace absent;

#define OARLOCK_MAY_LACK(name)                                       \
  namespace absent {                                                 \
  [[maybe_unused]] constexpr ::oarlock::backend::sdk::Absent name{}; \
  }

/// For a list of functions, at global scope.
#define OARLOCK_FUNCTION_MAY_BE_ABSENT(name, need, ...) OARLOCK_MAY_LACK(name)

/// For a list of functions, in the backend's namespace.
#define OARLOCK_COMPARE_FUNCTION(name, need, ...)                                  \
  static_assert(sdk::calls_as(std::add_pointer_t<__VA_ARGS__>{},                   \
                              std::add_pointer_t<decltype(::name)>{}, Need::need), \
                #name " is absent from this SDK, or declared otherwise");

#define OARLOCK_COMPARE_VALUE(ours, theirs) \
  static_assert(sdk::equals(ours, theirs), #theirs " has another value in this SDK")

/// For an enumerator that OARLOCK_MAY_LACK has named.
#define OARLOCK_COMPARE_IF_PRESENT(ours, theirs) OARLOCK_COMPARE_VALUE(ours, ::theirs)

#define OARLOCK_COMPARE_FIELD(Ours, ours, Theirs, theirs)         \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs), \
                #Theirs "::" #theirs " lies elsewhere in this SDK")
