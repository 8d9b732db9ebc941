#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/vocabulary.hpp"

namespace examples {

/// Byte-pair encoding of bytes, as GPT-2 brought it in.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// Throws BadInput unless the text is UTF-8 and the model has all of its tokens.
  [[nodiscard]] std::vector<int> encode(std::string_view text) const;
  /// Of each token, by id. They may hold only a part of a character: see take_text.
  [[nodiscard]] const std::vector<std::string>& bytes() const { return bytes_; }

 private:
  void encode_added(std::string_view text, bool normalized, std::vector<int>& ids) const;
  void encode_digits(std::string_view text, std::vector<int>& ids) const;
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

}  // namespace examples
