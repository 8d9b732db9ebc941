#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/symbols.hpp"
#include "kunlun/abi.hpp"

namespace oarlock::backend::kunlun {

struct Xre : RuntimeFile {
  OARLOCK_SYMBOLS(OARLOCK_XRE_FUNCTIONS)
};

void start(const char** library);

/// Valid once start() has succeeded.
const Xre& xre();

[[noreturn]] void raise(const char* call, int status);
inline constexpr Checked<raise> must;

/// Whether `status` says that this card or driver cannot do what was asked.
bool is_refusal(int status);

/// Whether the user has asked for the simulator in place of cards.
bool simulator_mode();

std::optional<std::uint64_t> attribute_of(int device, int attribute);

struct Model {
  std::string name;
  int generation = 0;  ///< 1 to 3, or 0 if unknown.
};

Model model_of(int device);

}  // namespace oarlock::backend::kunlun
