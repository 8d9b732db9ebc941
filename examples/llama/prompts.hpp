#pragma once

#include <string>
#include <vector>

namespace llama {

struct Prompt {
  std::string text;
  std::string origin{};  ///< For errors: "prompts.txt, line 3: ".
};

/// One for each line that is not blank. The file is UTF-8, or UTF-16 or UTF-32 with a byte order
/// mark. Throws BadInput.
std::vector<Prompt> read_prompts(const std::string& file);

}  // namespace llama
