#include "common/tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>
#include <set>

namespace examples {
namespace {

class Pattern {
 public:
  explicit Pattern(const char* pattern) {
    int error = 0;
    std::size_t where = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern), PCRE2_ZERO_TERMINATED,
                              PCRE2_UTF | PCRE2_ANCHORED, &error, &where, nullptr));
  }

  /// Where the match that begins at `start` ends; `start` if there is none.
  [[nodiscard]] std::size_t end_from(std::string_view text, std::size_t start) const {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                   text.size(), start, PCRE2_NO_UTF_CHECK, match_.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return start;
    if (status < 0) throw std::runtime_error("PCRE2 failed with " + std::to_string(status));
    return pcre2_get_ovector_pointer(match_.get())[1];
  }

  /// The size of the character before `end`, if it matches; else 0.
  [[nodiscard]] std::size_t size_before(std::string_view text, std::size_t end) const {
    std::size_t start = end;
    while (start > 0 && (text[--start] & 0xc0) == 0x80) {
    }
    return end_from(text.substr(0, end), start) - start;
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

// PCRE2's own \s and \w are not quite Unicode's.
#define SPACE R"(\t-\r\x{85}\p{Z})"
// Debian 12's PCRE2 knows Unicode 14. Hugging Face splits words by Unicode 16, and digits by 17.
#define LETTER                                                                                   \
  R"(\p{L})"                                                                                     \
  R"(\x{1c89}-\x{1c8a}\x{a7cb}-\x{a7cd}\x{a7da}-\x{a7dc}\x{105c0}-\x{105f3}\x{10d4a}-\x{10d65})" \
  R"(\x{10d6f}-\x{10d85}\x{10ec2}-\x{10ec4}\x{1123f}-\x{11240}\x{11380}-\x{11389}\x{1138b})"     \
  R"(\x{1138e}\x{11390}-\x{113b5}\x{113b7}\x{113d1}\x{113d3}\x{11bc0}-\x{11be0}\x{11f02})"       \
  R"(\x{11f04}-\x{11f10}\x{11f12}-\x{11f33}\x{1342f}\x{13441}-\x{13446}\x{13460}-\x{143fa})"     \
  R"(\x{16100}-\x{1611d}\x{16d40}-\x{16d6c}\x{18cff}\x{1b132}\x{1b155}\x{1df25}-\x{1df2a})"      \
  R"(\x{1e030}-\x{1e06d}\x{1e4d0}-\x{1e4eb}\x{1e5d0}-\x{1e5ed}\x{1e5f0}\x{2b739})"               \
  R"(\x{2ebf0}-\x{2ee5d}\x{31350}-\x{323af})"
#define NUMBER                                                                      \
  R"(\p{N})"                                                                        \
  R"(\x{10d40}-\x{10d49}\x{116d0}-\x{116e3}\x{11bf0}-\x{11bf9}\x{11f50}-\x{11f59})" \
  R"(\x{16130}-\x{16139}\x{16d70}-\x{16d79}\x{1ccf0}-\x{1ccf9}\x{1d2c0}-\x{1d2d3})" \
  R"(\x{1e4f0}-\x{1e4f9}\x{1e5f1}-\x{1e5fa})"
#define DIGIT NUMBER R"(\x{11de0}-\x{11de9}\x{16ff4}-\x{16ff6})"
struct Patterns {
  /// The words that GPT-2 encodes one at a time.
  Pattern word{"'(?:[stmd]|re|ve|ll)| ?[" LETTER "]+| ?[" NUMBER "]+| ?[^" SPACE LETTER NUMBER
               "]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+"};
  Pattern digit{"[" DIGIT "]"}, digits{"[" DIGIT "]+"}, no_digits{"[^" DIGIT "]+"};
  Pattern spaces{"[" SPACE "]+"};
  Pattern letter{"[" LETTER R"(\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d}\x{24b6}-\x{24e9})"
                 R"(\x{1f130}-\x{1f149}\x{1f150}-\x{1f169}\x{1f170}-\x{1f189}])"};
};

const Patterns& patterns() {
  static const Patterns compiled;
  return compiled;
}

/// The longest that `text` starts with, or null.
const AddedToken* added_token_at(std::string_view text, const Vocabulary& vocabulary,
                                 bool normalized) {
  const AddedToken* longest = nullptr;
  // A token sorts after those that it starts with.
  for (auto next = vocabulary.added.lower_bound(std::string(1, text[0]));
       next != vocabulary.added.end() && next->first <= text; ++next) {
    if (next->second.normalized == normalized && text.starts_with(next->first)) {
      longest = &next->second;
    }
  }
  return longest;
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

TokenBytes::TokenBytes(const std::vector<std::string>& by_id) {
  for (const std::string& token : by_id) {
    all_ += token;
    starts_.push_back(all_.size());
    longest_ = std::max(longest_, token.size());
  }
}

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  std::vector<std::string> bytes(vocabulary_.size);
  for (std::size_t rank = 0; rank < vocabulary_.merges.size(); ++rank) {
    ranks_[vocabulary_.merges[rank]] = rank;
  }
  std::unordered_map<std::string, char> byte_spelled;
  for (int byte = 0; byte < 256; ++byte) byte_spelled[spell(byte)] = static_cast<char>(byte);
  for (const auto& [token, id] : vocabulary_.ids) {
    for (std::size_t at = 0; at < token.size();) {
      const std::string letter = token.substr(at, first_character(&token[at]).bytes);
      const auto byte = byte_spelled.find(letter);
      if (byte == byte_spelled.end()) {  // a token that is spelled as it reads
        bytes[id] = token;
        break;
      }
      bytes[id] += byte->second;
      at += letter.size();
    }
  }
  for (const auto& [text, token] : vocabulary_.added) {
    if (token.id < vocabulary_.size && !vocabulary_.ids.contains(text)) bytes[token.id] = text;
  }
  bytes_ = TokenBytes(bytes);
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  for (std::size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.valid_bytes != next.bytes) {
      throw BadInput("the prompt is not UTF-8 at byte " + std::to_string(at) + "; convert it");
    }
    at += next.bytes;
  }
  for (const std::string& token : vocabulary_.disputed) {
    if (text.find(token) == std::string_view::npos) continue;
    throw BadInput("tokenizer_config.json and the tokenizer's added tokens disagree on whether \"" +
                   token + "\" is one token; make them agree, or leave it out of the prompt");
  }
  std::vector<int> ids = vocabulary_.before;
  encode_added(text, /*normalized=*/false, ids);
  ids.insert(ids.end(), vocabulary_.after.begin(), vocabulary_.after.end());
  check(ids);
  return ids;
}

// NOLINTNEXTLINE(misc-no-recursion): once, for the second class of tokens
void Tokenizer::encode_added(std::string_view text, bool normalized, std::vector<int>& ids) const {
  const Pattern &spaces = patterns().spaces, &letter = patterns().letter;
  for (std::size_t done = 0, at = 0; at <= text.size();) {
    const AddedToken* token =
        at < text.size() ? added_token_at(text.substr(at), vocabulary_, normalized) : nullptr;
    std::size_t start = at;
    at += token != nullptr ? token->text.size() : 1;
    if (token == nullptr && start < text.size()) continue;
    if (token != nullptr && token->single_word &&
        (letter.size_before(text, start) != 0 || letter.end_from(text, at) != at)) {
      continue;
    }
    while (token != nullptr && token->strips_left && start > done) {
      const std::size_t size = spaces.size_before(text, start);
      if (size == 0) break;
      start -= size;
    }
    if (done < start) {
      const std::string_view between = text.substr(done, start - done);
      normalized ? encode_digits(between, ids) : encode_added(between, true, ids);
    }
    if (token == nullptr) return;
    const std::size_t end = token->strips_right ? spaces.end_from(text, at) : at;
    // A token of spaces vanishes if the one before it has stripped them.
    if (!token->strips_left || done < end) ids.push_back(token->id);
    done = end;
  }
}

void Tokenizer::encode_digits(std::string_view text, std::vector<int>& ids) const {
  using Digits = Vocabulary::Digits;
  if (vocabulary_.digits == Digits::stay) return encode_plain(text, ids);
  const Pattern& number =
      vocabulary_.digits == Digits::in_runs ? patterns().digits : patterns().digit;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    end = std::max(number.end_from(text, start), patterns().no_digits.end_from(text, start));
    encode_plain(text.substr(start, end - start), ids);
  }
}

void Tokenizer::encode_plain(std::string_view text, std::vector<int>& ids) const {
  const std::string spaced =
      (vocabulary_.adds_prefix_space && !text.starts_with(' ') ? " " : "") + std::string(text);
  for (std::size_t start = 0, end = 0; start < spaced.size(); start = end) {
    end = vocabulary_.splits_words ? patterns().word.end_from(spaced, start) : spaced.size();
    encode_word(std::string_view(spaced).substr(start, end - start), ids);
  }
}

void Tokenizer::encode_word(std::string_view word, std::vector<int>& ids) const {
  std::map<std::size_t, std::string> parts;  // by where they start
  std::string whole;
  bool after_unknown = false;
  for (const char byte : word) {
    const std::string letter = spell(byte);
    const bool known = vocabulary_.ids.contains(letter);
    if (known || !(vocabulary_.unknown.empty() || (after_unknown && vocabulary_.fuses_unknown))) {
      parts.emplace(parts.size(), known ? letter : vocabulary_.unknown);
    }
    after_unknown = !known;
    whole += letter;
  }
  if (vocabulary_.prefers_whole_words && vocabulary_.ids.contains(whole)) parts = {{0, whole}};

  using Part = decltype(parts)::iterator;
  const auto rank_at = [&](Part left) {
    if (left == parts.end() || std::next(left) == parts.end()) return SIZE_MAX;
    const auto found = ranks_.find(left->second + ' ' + std::next(left)->second);
    return found != ranks_.end() ? found->second : SIZE_MAX;
  };
  std::set<std::pair<std::size_t, std::size_t>> offers;  // a merge's rank, and its left part
  const auto offer = [&](Part left) {
    if (const std::size_t rank = rank_at(left); rank != SIZE_MAX) offers.emplace(rank, left->first);
  };
  for (auto part = parts.begin(); part != parts.end(); ++part) offer(part);
  while (!offers.empty()) {
    const auto [rank, start] = offers.extract(offers.begin()).value();
    const auto left = parts.find(start);
    if (rank_at(left) != rank) continue;  // a better merge has taken one of the two
    left->second += parts.extract(std::next(left)).mapped();
    offer(left);
    if (left != parts.begin()) offer(std::prev(left));
  }
  for (const auto& [start, part] : parts) {
    if (!vocabulary_.ids.contains(part)) {
      throw BadInput("the model's vocabulary lacks \"" + part + "\"; download the model again");
    }
    ids.push_back(vocabulary_.ids.at(part));
  }
}

void Tokenizer::check(const std::vector<int>& ids) const {
  for (const int id : ids) {
    if (id >= 0 && id < vocabulary_.size) continue;
    throw BadInput("the prompt has the added token " + std::to_string(id) +
                   ", but the model's vocab_size is " + std::to_string(vocabulary_.size) +
                   "; resize the model's embeddings, or leave the token out");
  }
  // Training leaves these in the file. Hugging Face's `tokenizers` applies them and its
  // `transformers` does not, so there is one right answer only where they change nothing.
  const std::size_t count = ids.size();
  const bool pads = count < vocabulary_.pads_to ||
                    std::max(count, vocabulary_.pads_to) % vocabulary_.pads_to_multiple_of != 0;
  if (!pads && count <= vocabulary_.truncates_to) return;
  throw BadInput(std::string("tokenizer.json: ") + (pads ? "padding" : "truncation") +
                 " would change the prompt's " + std::to_string(count) + " tokens; set it to null");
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

}  // namespace examples
