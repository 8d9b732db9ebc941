#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace gpt2 {

/// A mistake in the command line or the model's files.
struct BadInput : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Config {
  int layers, heads, width, hidden, context, vocabulary, end_of_text;
  float epsilon;
};

/// A token that is found in the text before that is split into words.
struct AddedToken {
  std::string text;
  int id = 0;
  bool single_word = false, strips_left = false, strips_right = false;
  bool normalized = false;  ///< Such tokens are looked for in what the others leave.
};

/// Tokens, other than added ones, are spelled as GPT-2's files spell them: see spell().
struct Vocabulary {
  std::map<std::string, int> ids;
  std::vector<std::string> merges;  ///< "left right", best first.
  std::map<std::string, AddedToken> added;
  /// Where the files disagree on whether a text is one token, so that no prompt may have it.
  std::vector<std::string> disputed;
  bool adds_prefix_space = false, splits_words = true, prefers_whole_words = false;
  std::vector<int> before, after;  ///< Put around every text.
  std::size_t truncates_to = SIZE_MAX, pads_to = 0, pads_to_multiple_of = 1;
};

struct Checkpoint {
  Config config;
  Vocabulary vocabulary;
  std::map<std::string, std::span<const std::byte>> tensors;  ///< f32, at any alignment.
  std::shared_ptr<const void> storage;                        ///< Keeps `tensors` alive.
};

/// The name and shape of every tensor that such a model has.
std::map<std::string, std::vector<std::size_t>> tensor_shapes(const Config& config);

/// The printable character, in UTF-8, that stands for a byte in a token.
std::string spell(unsigned char byte);

/// Reads a folder in Hugging Face's layout. Throws BadInput.
Checkpoint read_checkpoint(const std::filesystem::path& folder);

/// A small model with one token for each byte, the same on every machine.
Checkpoint random_checkpoint();

}  // namespace gpt2
