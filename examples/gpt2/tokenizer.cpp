#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace gpt2 {
namespace {

/// The words that GPT-2 encodes one at a time. PCRE2's own \s is not quite Unicode's.
#define SPACE R"(\t-\r\x{85}\p{Z})"
constexpr const char* word_pattern = R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^)" SPACE
                                     R"(\p{L}\p{N}]+|[)" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

std::vector<std::string_view> words_of(std::string_view text) {
  int error = 0;
  std::size_t where = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> pattern(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(word_pattern), PCRE2_ZERO_TERMINATED,
                    PCRE2_UTF | PCRE2_ANCHORED, &error, &where, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  std::vector<std::string_view> words;
  for (std::size_t start = 0; start < text.size(); start += words.back().size()) {
    const int status = pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                   text.size(), start, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status < 0) throw std::runtime_error("PCRE2 failed with " + std::to_string(status));
    words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
  }
  return words;
}

struct Character {
  std::size_t bytes, valid_bytes;
};

/// The first one of `text`. The limits on its second byte bar surrogates and overlong forms.
Character first_character(std::string_view text) {
  const unsigned char lead = text[0];
  if (lead < 0xc2 || lead > 0xf4) return {1, lead < 0x80 ? 1U : 0U};
  Character found{lead < 0xe0 ? 2U : lead < 0xf0 ? 3U : 4U, 1};
  int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (const unsigned char next : text.substr(1, found.bytes - 1)) {
    if (next < least || next > most) break;
    ++found.valid_bytes;
    least = 0x80;
    most = 0xbf;
  }
  return found;
}

}  // namespace

Tokenizer::Tokenizer(const Vocabulary& vocabulary, const Config& config)
    : ids_(vocabulary.ids), bytes_(config.vocabulary), end_of_text_(config.end_of_text) {
  for (const std::string& merge : vocabulary.merges) ranks_.emplace(merge, ranks_.size());
  std::unordered_map<std::string, char> byte_spelled;
  for (int byte = 0; byte < 256; ++byte) byte_spelled[spell(byte)] = static_cast<char>(byte);
  for (const auto& [token, id] : ids_) {
    for (std::size_t at = 0; at < token.size();) {
      const std::string letter = token.substr(at, first_character(&token[at]).bytes);
      bytes_[id] += byte_spelled[letter];
      at += letter.size();
    }
  }
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  for (std::size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.valid_bytes != next.bytes) {
      throw BadInput("the prompt is not UTF-8 at byte " + std::to_string(at) + "; convert it");
    }
    at += next.bytes;
  }
  const std::string& marker = bytes_[end_of_text_];
  std::vector<int> ids;
  for (;;) {
    const std::size_t end = marker.empty() ? std::string_view::npos : text.find(marker);
    for (const std::string_view word : words_of(text.substr(0, end))) encode_word(word, ids);
    if (end == std::string_view::npos) return ids;
    ids.push_back(end_of_text_);
    text.remove_prefix(end + marker.size());
  }
}

void Tokenizer::encode_word(std::string_view word, std::vector<int>& ids) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.push_back(spell(byte));
  const auto rank_at = [&](std::size_t left) {
    const auto found = ranks_.find(parts[left] + ' ' + parts[left + 1]);
    return found != ranks_.end() ? found->second : ranks_.size();
  };
  for (;;) {
    std::size_t best = ranks_.size();
    for (std::size_t at = 0; at + 1 < parts.size(); ++at) best = std::min(best, rank_at(at));
    if (best == ranks_.size()) break;
    std::vector<std::string> merged;
    for (std::size_t at = 0; at < parts.size(); ++at) {
      merged.push_back(parts[at]);
      if (at + 1 < parts.size() && rank_at(at) == best) merged.back() += parts[++at];
    }
    parts = std::move(merged);
  }
  for (const std::string& part : parts) {
    if (!ids_.contains(part)) {
      throw BadInput("the model's vocabulary lacks \"" + part + "\"; download the model again");
    }
    ids.push_back(ids_.at(part));
  }
}

std::string take_text(std::string& bytes, bool last) {
  std::string text;
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    const bool whole = next.valid_bytes == next.bytes;
    if (!whole && next.valid_bytes == bytes.size() && !last) break;
    text += whole ? bytes.substr(0, next.bytes) : "\ufffd";
    bytes.erase(0, std::max<std::size_t>(next.valid_bytes, 1));
  }
  return text;
}

}  // namespace gpt2
