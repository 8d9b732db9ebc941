#pragma once

#include "common/command_line.hpp"
#include "model.hpp"

namespace llama {

struct Options : CommonOptions {
  std::optional<std::string> prompts;
  std::optional<std::uint64_t> memory;
  int cache_pages = INT32_MAX;
  Precision precision = Precision::mixed;
  bool graphs = true, ignores_eos = false;
};

}  // namespace llama
