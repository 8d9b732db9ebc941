#pragma once

#include "replay/input.hpp"

namespace oarlock::replay {

/// The lines of a text file, with any line ending.
class Lines : public Input {
 public:
  using Input::Input;

  /// Appends the next line, without its ending. False at the end of the file.
  bool append_next(std::string& line);
  /// Of the line last read, from 1.
  [[nodiscard]] std::uint64_t number() const { return number_; }

 private:
  std::uint64_t number_ = 0;
  bool after_return_ = false;
};

}  // namespace oarlock::replay
