#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/vocabulary.hpp"

namespace gpt2 {

using namespace examples;

struct Config {
  int layers, heads, width, hidden, context, vocabulary, end_of_text;
  float epsilon;
};

struct Checkpoint {
  Config config;
  Vocabulary vocabulary;
  std::map<std::string, std::span<const std::byte>> tensors;  ///< f32, at any alignment.
  std::shared_ptr<const void> storage;                        ///< Keeps `tensors` alive.
};

/// The name and shape of every tensor that such a model has.
std::map<std::string, std::vector<std::size_t>> tensor_shapes(const Config& config);

/// Reads a folder in Hugging Face's layout. Throws BadInput.
Checkpoint read_checkpoint(const std::filesystem::path& folder);

/// A small model with one token for each byte, the same on every machine.
Checkpoint random_checkpoint();

}  // namespace gpt2
