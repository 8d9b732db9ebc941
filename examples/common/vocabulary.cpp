// Reads a model's tokenizer. Each part of its files is applied as Hugging Face does, or refused.
#include "common/vocabulary.hpp"

#include <algorithm>
#include <span>

#include "common/files.hpp"

namespace examples {
namespace {

using nlohmann::json;
using std::to_string;
using std::filesystem::path;
using Names = std::initializer_list<std::string_view>;

const json& member(const json& object, const char* key) {
  static const json none;
  return object.contains(key) ? object.at(key) : none;
}

[[noreturn]] void refuse(const std::string& part, const json& found, const std::string& wanted) {
  const json& shown = found.contains("type") ? found.at("type") : found;
  throw Unsupported(part + " is " + shown.dump(-1, ' ', true).substr(0, 100) +
                    ", but this example applies only " + wanted);
}

void refuse_other_keys(const json& object, const std::string& prefix, Names known) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || std::ranges::find(known, key) != known.end()) continue;
    throw Unsupported(prefix + key.substr(0, 100) + " is a part that this example does not know");
  }
}

/// The steps of a part that may be null, one step, or a Sequence whose list is `list`.
std::vector<const json*> steps_of(const json& part, const char* list) {
  std::vector<const json*> steps;
  if (member(part, "type") == "Sequence") {
    for (const json& step : part.at(list)) steps.push_back(&step);
  } else if (!part.is_null()) {
    steps.push_back(&part);
  }
  return steps;
}

const json& only_byte_level(const json& file, const char* part, std::span<const json* const> steps,
                            const std::string& wanted) {
  for (const json* step : steps) {
    if (member(*step, "type") != "ByteLevel") refuse(part, *step, wanted);
  }
  if (steps.size() != 1) refuse(part, file.at(part), wanted);
  return *steps[0];
}

void read_pre_tokenizer(const json& file, Vocabulary& into) {
  auto steps = steps_of(file.at("pre_tokenizer"), "pretokenizers");
  if (steps.size() > 1 && member(*steps[0], "type") == "Digits") {
    into.digits = steps[0]->value("individual_digits", false) ? Vocabulary::Digits::one_by_one
                                                              : Vocabulary::Digits::in_runs;
    steps.erase(steps.begin());
  }
  const json& step =
      only_byte_level(file, "pre_tokenizer", steps, "one ByteLevel, alone or after Digits");
  into.adds_prefix_space = step.value("add_prefix_space", true);
  into.splits_words = step.value("use_regex", true);
}

void read_ids(const json& tokens, Vocabulary& into) {
  into.ids = tokens.get<std::map<std::string, int>>();
  for (const auto& [token, id] : into.ids) {
    require(id >= 0 && id < into.size,
            "it has id " + to_string(id) + ", but vocab_size is " + to_string(into.size));
  }
}

void add_merge(const std::string& merge, Vocabulary& into) {
  const std::size_t space = merge.find(' ');
  require(space != std::string::npos && into.ids.contains(std::string(merge).erase(space, 1)),
          "the merge \"" + merge + "\" is not two parts of a token of the vocabulary");
  into.merges.push_back(merge);
}

void add_token(const json& token, int id, Vocabulary& into) {
  const AddedToken added{.text = token.at("content").get<std::string>(),
                         .id = id,
                         .single_word = token.value("single_word", false),
                         .strips_left = token.value("lstrip", false),
                         .strips_right = token.value("rstrip", false),
                         .normalized = token.value("normalized", !token.value("special", false))};
  if (!added.text.empty()) into.added.insert_or_assign(added.text, added);
}

/// Hugging Face numbers added tokens itself, whatever the file says.
void check_added_ids(const Vocabulary& vocabulary) {
  std::multimap<int, std::string> by_id;
  for (const auto& [text, token] : vocabulary.added) by_id.emplace(token.id, text);
  int next = static_cast<int>(vocabulary.ids.size());
  for (const auto& [id, text] : by_id) {
    const auto known = vocabulary.ids.find(text);
    const int expected = known != vocabulary.ids.end() ? known->second : next++;
    require(id == expected, "the added token \"" + text + "\" has id " + to_string(id) +
                                ", but its place in the vocabulary is " + to_string(expected));
  }
}

/// GPT-2's own tokenizer has this one.
void add_end_of_text(int end_of_text, Vocabulary& into) {
  for (const auto& [text, id] : into.ids) {
    if (id == end_of_text) into.added.try_emplace(text, AddedToken{.text = text, .id = id});
  }
}

void read_model(const json& model, Vocabulary& into) {
  if (model.value("type", "BPE") != "BPE") refuse("model", model, "BPE");
  refuse_other_keys(
      model, "model.",
      {"type", "vocab", "merges", "dropout", "continuing_subword_prefix", "end_of_word_suffix",
       "ignore_merges", "unk_token", "fuse_unk", "byte_fallback"});
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = member(model, key);
    if (!value.is_null() && value != 0 && value != "")
      refuse(std::string("model.") + key, value, "null");
  }
  into.prefers_whole_words = member(model, "ignore_merges") == true;
  read_ids(model.at("vocab"), into);
  if (member(model, "byte_fallback") == true) refuse("model.byte_fallback", true, "false");
  if (const json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    into.unknown = unknown.get<std::string>();
  }
  into.fuses_unknown = member(model, "fuse_unk") == true;
  for (const json& merge : model.at("merges")) {
    add_merge(merge.is_string()
                  ? merge.get<std::string>()
                  : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>(),
              into);
  }
}

void read_template(const json& processor, Vocabulary& into) {
  int texts = 0;
  for (const json& piece : processor.at("single")) {
    if (piece.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = piece.at("SpecialToken").at("id").get<std::string>();
    for (const json& id : processor.at("special_tokens").at(name).at("ids")) {
      (texts == 0 ? into.before : into.after).push_back(id.get<int>());
    }
  }
  if (texts != 1) refuse("post_processor.single", processor.at("single"), "one with $A once");
}

/// A part that is left out is as in GPT-2.
void read_tokenizer_json(const json& file, int end_of_text, Vocabulary& into) {
  refuse_other_keys(file, "",
                    {"version", "truncation", "padding", "added_tokens", "normalizer",
                     "pre_tokenizer", "post_processor", "decoder", "model"});
  if (file.value("version", "1.0") != "1.0") refuse("version", file.at("version"), "1.0");
  for (const json* step : steps_of(member(file, "normalizer"), "normalizers")) {
    refuse("normalizer", *step, "null");
  }
  if (file.contains("pre_tokenizer")) read_pre_tokenizer(file, into);
  read_model(file.at("model"), into);
  if (file.contains("decoder")) {
    only_byte_level(file, "decoder", steps_of(file.at("decoder"), "decoders"), "one ByteLevel");
  }
  int templates = 0;
  for (const json* step : steps_of(member(file, "post_processor"), "processors")) {
    if (member(*step, "type") == "TemplateProcessing" && ++templates == 1) {
      read_template(*step, into);
    } else if (member(*step, "type") != "ByteLevel") {  // which moves only offsets
      refuse("post_processor", *step, "ByteLevel and one TemplateProcessing");
    }
  }
  if (const json& truncation = member(file, "truncation"); !truncation.is_null()) {
    into.truncates_to = truncation.at("max_length").get<std::size_t>();
  }
  if (const json& padding = member(file, "padding"); !padding.is_null()) {
    const json &fixed = member(padding.at("strategy"), "Fixed"),
               &multiple = member(padding, "pad_to_multiple_of");
    if (!fixed.is_null()) into.pads_to = fixed.get<std::size_t>();
    if (multiple > 0) into.pads_to_multiple_of = multiple.get<std::size_t>();
  }
  if (!file.contains("added_tokens")) add_end_of_text(end_of_text, into);
  for (const json& token : member(file, "added_tokens"))
    add_token(token, token.at("id").get<int>(), into);
  check_added_ids(into);
}

/// Hugging Face's `transformers` adds the tokens that tokenizer_config.json names.
void note_disputes(const json& options, Vocabulary& into) {
  const auto note = [&](const json& token) {
    const json& content = token.is_object() ? member(token, "content") : token;
    if (!content.is_string() || content == "") return;
    const auto text = content.get<std::string>();
    if (!into.added.contains(text)) into.disputed.push_back(text);
  };
  for (const auto& [key, value] : options.items()) {
    if (key.ends_with("_token")) note(value);
    if (!key.ends_with("_special_tokens") && key != "added_tokens_decoder") continue;
    for (const json& token : value) note(token);
  }
  if (member(options, "split_special_tokens") != true) return;
  for (const auto& [text, token] : into.added) into.disputed.push_back(text);
}

/// Without tokenizer.json, its options are in two smaller files.
void read_options(const path& folder, int end_of_text, Vocabulary& into) {
  if (exists(folder / "added_tokens.json")) {
    read_file(folder / "added_tokens.json", [&](const MappedFile& file) {
      for (const auto& [text, id] : json::parse(file.text).get<std::map<std::string, int>>()) {
        if (!text.empty()) into.added[text] = {.text = text, .id = id, .normalized = true};
      }
      check_added_ids(into);
    });
  }
  add_end_of_text(end_of_text, into);
  if (exists(folder / "tokenizer_config.json")) {
    read_file(folder / "tokenizer_config.json", [&](const MappedFile& file) {
      const json options = json::parse(file.text);
      into.adds_prefix_space = member(options, "add_prefix_space") == true;
      for (const auto& [id, token] : member(options, "added_tokens_decoder").items()) {
        add_token(token, std::stoi(id), into);
      }
      check_added_ids(into);
      note_disputes(options, into);
      const auto id_of = [&](const char* key) {
        const json& token = member(options, key);
        if (token.is_null()) return end_of_text;
        const auto text = (token.is_object() ? token.at("content") : token).get<std::string>();
        require(into.added.contains(text) || into.ids.contains(text),
                key + std::string(" is no token"));
        return into.added.contains(text) ? into.added.at(text).id : into.ids.at(text);
      };
      if (member(options, "add_bos_token") == true) into.before = {id_of("bos_token")};
      if (member(options, "add_eos_token") == true) into.after = {id_of("eos_token")};
    });
  }
}

void read_merges(std::string_view rest, Vocabulary& into) {
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    const std::string_view merge = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (!merge.empty() && !merge.starts_with("#version")) add_merge(std::string(merge), into);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  // Each token is a byte, an added one, or what a merge makes.
  const std::size_t added = std::ranges::count_if(
      into.added, [&](const auto& token) { return into.ids.contains(token.first); });
  require(into.merges.size() + 256 + std::max<std::size_t>(added, 1) >= into.ids.size(),
          "it is cut short: it has " + to_string(into.merges.size()) + " merges for " +
              to_string(into.ids.size()) + " tokens");
}

}  // namespace

std::string spell(unsigned char byte) {
  if (byte > ' ' && byte < 0x7f) return {static_cast<char>(byte)};
  // The bytes that Latin-1 does not print take the code points from 256 on, in order.
  const int point = byte <= ' '    ? 256 + byte
                    : byte <= 0xa0 ? 162 + byte
                    : byte == 0xad ? 323
                                   : byte;
  return {static_cast<char>(0xc0 | point >> 6), static_cast<char>(0x80 | (point & 0x3f))};
}

Vocabulary byte_vocabulary() {
  Vocabulary made;
  made.size = 257;
  for (int byte = 0; byte < 256; ++byte) made.ids[spell(byte)] = byte;
  made.ids["<|endoftext|>"] = 256;
  add_end_of_text(256, made);
  return made;
}

Vocabulary read_vocabulary(const path& folder, int size, int end_of_text) {
  Vocabulary read;
  read.size = size;
  if (!exists(folder / "tokenizer.json")) {
    read_file(folder / "vocab.json",
              [&](const MappedFile& file) { read_ids(json::parse(file.text), read); });
    read_options(folder, end_of_text, read);
    read_file(folder / "merges.txt", [&](const MappedFile& file) { read_merges(file.text, read); });
    return read;
  }
  read_file(folder / "tokenizer.json", [&](const MappedFile& file) {
    read_tokenizer_json(json::parse(file.text), end_of_text, read);
  });
  if (exists(folder / "tokenizer_config.json")) {
    read_file(folder / "tokenizer_config.json", [&](const MappedFile& file) {
      const json options = json::parse(file.text);
      note_disputes(options, read);
      if (read.adds_prefix_space || member(options, "add_prefix_space") != true) return;
      throw Unsupported("add_prefix_space is true, but false in tokenizer.json; make them agree");
    });
  }
  return read;
}

}  // namespace examples
