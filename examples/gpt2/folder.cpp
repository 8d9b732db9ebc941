// Reads a model's folder: its configuration, vocabulary and safetensors.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "checkpoint.hpp"

namespace gpt2 {
namespace {

using nlohmann::json;
using std::to_string;
using std::filesystem::path;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw BadInput(otherwise);
}

struct MappedFile {
  explicit MappedFile(const path& file) {
    require(is_regular_file(file), "there is no such file");
    const std::size_t size = file_size(file);
    require(size != 0, "it is empty");
    const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) throw BadInput(std::strerror(errno));
    void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    const int error = errno;
    close(descriptor);
    require(start != MAP_FAILED, std::strerror(error));
    storage = {start, [size](void* mapped) { munmap(mapped, size); }};
    text = {static_cast<const char*>(start), size};
  }

  std::shared_ptr<const void> storage;
  std::string_view text;
};

/// Whatever goes wrong in `read` becomes an error that names the file.
template <class Read>
void read_file(const path& file, Read read) {
  try {
    read(MappedFile(file));
  } catch (const std::exception& error) {
    throw BadInput(file.string() + ": " + error.what() +
                   "; download the model again, or give --model a GPT-2 model's folder");
  }
}

Config config_of(const json& file) {
  const auto require_value = [&](const std::string& key, const json& wanted) {
    const json found = file.value(key, wanted);
    require(found == wanted, key + " is " + found.dump() + ", and must be " + wanted.dump());
  };
  const auto number = [&](const std::string& key, int least, int most) {
    const json found = file.value(key, json());
    require(found.is_number_integer() && found >= least && found <= most,
            key + " is " + found.dump() + ", and must be a whole number from " + to_string(least) +
                " to " + to_string(most));
    return found.get<int>();
  };
  require_value("model_type", "gpt2");
  require_value("activation_function", "gelu_new");
  require_value("scale_attn_weights", true);
  require_value("scale_attn_by_inverse_layer_idx", false);
  require_value("tie_word_embeddings", true);

  Config config{};
  config.layers = number("n_layer", 1, 1000);
  config.width = number("n_embd", 1, 1 << 14);
  config.heads = number("n_head", 1, config.width);
  require(config.width % config.heads == 0, "n_head, " + to_string(config.heads) +
                                                ", does not divide n_embd, " +
                                                to_string(config.width));
  config.hidden =
      file.value("n_inner", json()).is_null() ? 4 * config.width : number("n_inner", 1, 1 << 16);
  config.context = number("n_positions", 1, 4096);  // a row of scores must fit in shared memory
  config.vocabulary = number("vocab_size", 257, (1 << 30) / config.width);
  config.end_of_text = number("eos_token_id", 0, config.vocabulary - 1);
  config.epsilon = file.value("layer_norm_epsilon", 1e-5F);
  return config;
}

std::map<std::string, int> ids_of(const json& tokens, const Config& config) {
  auto ids = tokens.get<std::map<std::string, int>>();
  for (const auto& [token, id] : ids) {
    require(id >= 0 && id < config.vocabulary,
            "it has id " + to_string(id) + ", but vocab_size is " + to_string(config.vocabulary));
  }
  return ids;
}

void check_merges(const Vocabulary& vocabulary) {
  for (const std::string& merge : vocabulary.merges) {
    const std::size_t space = merge.find(' ');
    require(
        space != std::string::npos && vocabulary.ids.contains(std::string(merge).erase(space, 1)),
        "the merge \"" + merge + "\" is not two parts of a token of the vocabulary");
  }
  // Each token is a byte, the end of text, or what a merge makes.
  require(vocabulary.merges.size() + 257 >= vocabulary.ids.size(),
          "it is cut short: it has " + to_string(vocabulary.merges.size()) + " merges for " +
              to_string(vocabulary.ids.size()) + " tokens");
}

Vocabulary read_vocabulary(const path& folder, const Config& config) {
  Vocabulary vocabulary;
  if (exists(folder / "tokenizer.json")) {
    read_file(folder / "tokenizer.json", [&](const MappedFile& file) {
      const json model = std::move(json::parse(file.text).at("model"));
      vocabulary.ids = ids_of(model.at("vocab"), config);
      for (const json& merge : model.at("merges")) {
        vocabulary.merges.push_back(merge.is_string() ? merge.get<std::string>()
                                                      : merge.at(0).get<std::string>() + ' ' +
                                                            merge.at(1).get<std::string>());
      }
      check_merges(vocabulary);
    });
    return vocabulary;
  }
  read_file(folder / "vocab.json", [&](const MappedFile& file) {
    vocabulary.ids = ids_of(json::parse(file.text), config);
  });
  read_file(folder / "merges.txt", [&](const MappedFile& file) {
    std::string_view rest = file.text.substr(file.text.starts_with("\xef\xbb\xbf") ? 3 : 0);
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
      const std::string_view merge = line.substr(0, line.find_last_not_of(" \t") + 1);
      if (!merge.empty() && !merge.starts_with("#version")) vocabulary.merges.emplace_back(merge);
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    check_merges(vocabulary);
  });
  return vocabulary;
}

/// The format: a little-endian 64-bit length, that much JSON, then the tensors' bytes.
void read_tensors(const MappedFile& file, Checkpoint& into) {
  std::uint64_t length = 0;
  require(file.text.size() > sizeof length && file.text[sizeof length] == '{',
          "it is not a safetensors file");
  std::memcpy(&length, file.text.data(), sizeof length);
  const auto require_bytes = [&](std::uint64_t start, std::uint64_t bytes) {
    require(bytes <= file.text.size() - start,
            "it is cut short: it has " + to_string(file.text.size()) +
                " bytes, and needs at least " + to_string(std::max(start + bytes, bytes)));
  };
  require_bytes(sizeof length, length);
  const json header = json::parse(file.text.substr(sizeof length, length));
  const auto data = std::as_bytes(std::span(file.text.substr(sizeof length + length)));
  const std::string prefix = header.contains("wte.weight") ? "" : "transformer.";
  const std::string layers = to_string(into.config.layers);
  require(!header.contains(prefix + "h." + layers + ".ln_1.weight"),
          "it has more layers than config.json's " + layers);

  for (const auto& [name, shape] : tensor_shapes(into.config)) {
    require(header.contains(prefix + name), "it has no tensor " + name);
    const json& tensor = header.at(prefix + name);
    require(tensor.at("dtype") == "F32", name + " is " + tensor.at("dtype").dump() + ", not F32");
    require(tensor.at("shape") == shape, name + " has shape " + tensor.at("shape").dump() +
                                             ", but config.json implies " + json(shape).dump());
    const auto [begin, end] = tensor.at("data_offsets").get<std::array<std::uint64_t, 2>>();
    const std::size_t bytes = sizeof(float) * shape[0] * (shape.size() > 1 ? shape[1] : 1);
    require(begin <= end && end - begin == bytes, name + " lies at " +
                                                      tensor.at("data_offsets").dump() +
                                                      ", but takes " + to_string(bytes) + " bytes");
    require_bytes(sizeof length + length, end);
    into.tensors[name] = data.subspan(begin, bytes);
  }
  into.storage = file.storage;
}

}  // namespace

Checkpoint read_checkpoint(const path& folder) {
  Checkpoint read{};
  read_file(folder / "config.json",
            [&](const MappedFile& file) { read.config = config_of(json::parse(file.text)); });
  read_file(folder / "model.safetensors",
            [&](const MappedFile& file) { read_tensors(file, read); });
  read.vocabulary = read_vocabulary(folder, read.config);
  return read;
}

}  // namespace gpt2
