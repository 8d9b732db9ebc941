#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/vocabulary.hpp"

namespace examples {

/// The bytes of each token, which is all that decoding needs.
class TokenBytes {
 public:
  TokenBytes() = default;
  explicit TokenBytes(const std::vector<std::string>& by_id);

  /// They may hold only a part of a character: see take_text.
  [[nodiscard]] std::string_view at(int id) const {
    const std::size_t end = starts_.at(id + 1);
    return std::string_view(all_).substr(starts_.at(id), end - starts_[id]);
  }
  [[nodiscard]] std::size_t longest() const { return longest_; }

 private:
  std::string all_;
  std::vector<std::uint32_t> starts_{0};
  std::size_t longest_ = 1;
};

/// Byte-pair encoding of a text's UTF-8 bytes, as in GPT-2.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// Throws BadInput unless the text is UTF-8 and the model has all of its tokens.
  [[nodiscard]] std::vector<int> encode(std::string_view text) const;
  [[nodiscard]] const TokenBytes& bytes() const { return bytes_; }

 private:
  void encode_added(std::string_view text, bool normalized, std::vector<int>& ids) const;
  void encode_digits(std::string_view text, std::vector<int>& ids) const;
  void encode_plain(std::string_view text, std::vector<int>& ids) const;
  void encode_word(std::string_view word, std::vector<int>& ids) const;
  void check(const std::vector<int>& ids) const;

  Vocabulary vocabulary_;
  std::unordered_map<std::string, std::size_t> ranks_;  // of the merges
  TokenBytes bytes_;
};

/// Moves the whole characters out of `bytes`, and leaves one that more bytes may yet complete,
/// unless these are the `last`. What is not UTF-8 becomes U+FFFD.
std::string take_text(std::string& bytes, bool last);

}  // namespace examples
