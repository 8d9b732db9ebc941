#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/bad_input.hpp"

namespace examples {

/// A token that is found in the text before that is split into words.
struct AddedToken {
  std::string text;
  int id = 0;
  bool single_word = false, strips_left = false, strips_right = false;
  bool normalized = false;  ///< Such tokens are looked for in what the others leave.
};

/// Tokens, other than added ones, are spelled as GPT-2's files spell them: see spell().
struct Vocabulary {
  enum class Digits { stay, in_runs, one_by_one };

  int size = 0;  ///< How many tokens the model has embeddings for.
  std::map<std::string, int> ids;
  std::vector<std::string> merges;  ///< "left right", best first.
  std::map<std::string, AddedToken> added;
  /// Where the files disagree on whether a text is one token, so that no prompt may have it.
  std::vector<std::string> disputed;
  bool adds_prefix_space = false, splits_words = true, prefers_whole_words = false;
  Digits digits = Digits::stay;  ///< How they are split off before the words are.
  std::string unknown;           ///< Stands for a byte that has no token. If empty, nothing does.
  bool fuses_unknown = false;
  std::vector<int> before, after;  ///< Put around every text.
  std::size_t truncates_to = SIZE_MAX, pads_to = 0, pads_to_multiple_of = 1;
};

/// The printable character, in UTF-8, that stands for a byte in a token.
std::string spell(unsigned char byte);

/// From tokenizer.json, or else vocab.json and merges.txt. Throws BadInput.
Vocabulary read_vocabulary(const std::filesystem::path& folder, int size, int end_of_text);

/// Each byte is its own number, and 256 is <|endoftext|>.
Vocabulary byte_vocabulary();

}  // namespace examples
