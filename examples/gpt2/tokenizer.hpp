#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "checkpoint.hpp"

namespace gpt2 {

/// GPT-2's byte-pair encoding.
class Tokenizer {
 public:
  Tokenizer(Vocabulary vocabulary, const Config& config);

  /// Throws BadInput unless the text is UTF-8 and the model has all of its tokens.
  [[nodiscard]] std::vector<int> encode(std::string_view text) const;
  /// They may hold only a part of a character: see take_text.
  [[nodiscard]] const std::string& bytes_of(int id) const { return bytes_.at(id); }

 private:
  void encode_added(std::string_view text, bool normalized, std::vector<int>& ids) const;
  void encode_plain(std::string_view text, std::vector<int>& ids) const;
  void encode_word(std::string_view word, std::vector<int>& ids) const;
  void check(const std::vector<int>& ids) const;

  Vocabulary vocabulary_;
  std::unordered_map<std::string, std::size_t> ranks_;  // of the merges
  std::vector<std::string> bytes_;
};

/// Moves the whole characters out of `bytes`, and leaves one that more bytes may yet complete,
/// unless these are the `last`. What is not UTF-8 becomes U+FFFD.
std::string take_text(std::string& bytes, bool last);

}  // namespace gpt2
