#pragma once

#include <stdexcept>
#include <string>

namespace examples {

/// A mistake in the command line, a prompt or the model's files.
struct BadInput : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The file is sound, but asks for something that the example does not do.
struct Unsupported : BadInput {
  using BadInput::BadInput;
};

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw BadInput(otherwise);
}

}  // namespace examples
