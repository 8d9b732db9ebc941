// Reads a model's folder: its configuration and safetensors.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "files.hpp"

namespace gpt2 {
namespace {

using nlohmann::json;
using std::to_string;
using std::filesystem::path;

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

float widen_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float widen_f16(std::uint32_t bits) {
  const std::uint32_t size = bits & 0x7fff, rebias = size >= 0x7c00 ? 0x70000000 : 0x38000000;
  const float value = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                   : std::bit_cast<float>((size << 13) + rebias);
  return size == bits ? value : -value;
}

std::vector<float> widened(std::span<const std::byte> halves, float (*widen)(std::uint32_t)) {
  std::vector<float> values(halves.size() / 2);
  for (std::size_t index = 0; index < values.size(); ++index) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &halves[2 * index], sizeof bits);
    values[index] = widen(bits);
  }
  return values;
}

struct Storage {
  std::shared_ptr<const void> file;
  std::map<std::string, std::vector<float>> widened;
};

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

  const auto storage = std::make_shared<Storage>();
  for (const auto& [name, shape] : tensor_shapes(into.config)) {
    require(header.contains(prefix + name), "it has no tensor " + name);
    const json& tensor = header.at(prefix + name);
    const json& type = tensor.at("dtype");
    require(type == "F32" || type == "F16" || type == "BF16",
            name + " is " + type.dump() + ", not F32, F16 or BF16");
    require(tensor.at("shape") == shape, name + " has shape " + tensor.at("shape").dump() +
                                             ", but config.json implies " + json(shape).dump());
    const auto [begin, end] = tensor.at("data_offsets").get<std::array<std::uint64_t, 2>>();
    const std::size_t bytes =
        (type == "F32" ? 4 : 2) * shape[0] * (shape.size() > 1 ? shape[1] : 1);
    require(begin <= end && end - begin == bytes, name + " lies at " +
                                                      tensor.at("data_offsets").dump() +
                                                      ", but takes " + to_string(bytes) + " bytes");
    require_bytes(sizeof length + length, end);
    std::span<const std::byte>& values = into.tensors[name] = data.subspan(begin, bytes);
    if (type == "F32") {
      storage->file = file.storage;
    } else {
      storage->widened[name] = widened(values, type == "F16" ? widen_f16 : widen_bf16);
      values = std::as_bytes(std::span(storage->widened[name]));
    }
  }
  into.storage = storage;
}

}  // namespace

MappedFile::MappedFile(const path& file) {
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
  if (file.extension() != ".safetensors" &&
      (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))) {
    throw Unsupported("it is UTF-16; save it as UTF-8");
  }
}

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
