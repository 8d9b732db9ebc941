#include "checkpoint.hpp"

#include <cctype>
#include <list>
#include <random>

#include "common/folder.hpp"

namespace gpt2 {
namespace {

Config config_of(const Settings& file) {
  file.require_one_of("model_type", {R"("gpt2")"});
  file.require_one_of("activation_function", {R"("gelu_new")"});
  file.require_one_of("scale_attn_weights", {"true"});
  file.require_one_of("scale_attn_by_inverse_layer_idx", {"false"});
  file.require_one_of("tie_word_embeddings", {"true"});

  Config config{};
  config.layers = file.number("n_layer", 1, 1000);
  config.width = file.number("n_embd", 1, 1 << 14);
  config.heads = file.number("n_head", 1, config.width);
  require(config.width % config.heads == 0, "n_head, " + std::to_string(config.heads) +
                                                ", does not divide n_embd, " +
                                                std::to_string(config.width));
  config.hidden = file.number("n_inner", 1, 1 << 16, 4 * config.width);
  config.context =
      file.number("n_positions", 1, 4096);  // a row of scores must fit in shared memory
  config.vocabulary = file.number("vocab_size", 257, (1 << 30) / config.width);
  config.end_of_text = file.number("eos_token_id", 0, config.vocabulary - 1);
  config.epsilon = file.positive("layer_norm_epsilon", 1e-5F);
  return config;
}

struct Storage {
  explicit Storage(const std::filesystem::path& folder) : files(folder) {}

  TensorFiles files;
  std::list<std::vector<float>> widened;
};

}  // namespace

std::map<std::string, std::vector<std::size_t>> tensor_shapes(const Config& config) {
  const std::size_t width = config.width, hidden = config.hidden;
  std::map<std::string, std::vector<std::size_t>> shapes;
  const auto add_with_bias = [&](const std::string& name, const std::vector<std::size_t>& shape) {
    shapes[name + ".weight"] = shape;
    shapes[name + ".bias"] = {shape.back()};
  };
  shapes["wte.weight"] = {static_cast<std::size_t>(config.vocabulary), width};
  shapes["wpe.weight"] = {static_cast<std::size_t>(config.context), width};
  for (int layer = 0; layer < config.layers; ++layer) {
    const std::string block = "h." + std::to_string(layer);
    add_with_bias(block + ".ln_1", {width});
    add_with_bias(block + ".attn.c_attn", {width, 3 * width});
    add_with_bias(block + ".attn.c_proj", {width, width});
    add_with_bias(block + ".ln_2", {width});
    add_with_bias(block + ".mlp.c_fc", {width, hidden});
    add_with_bias(block + ".mlp.c_proj", {hidden, width});
  }
  add_with_bias("ln_f", {width});
  return shapes;
}

Checkpoint read_checkpoint(const std::filesystem::path& folder) {
  Checkpoint read{};
  Settings::read(folder / "config.json",
                 [&](const Settings& file) { read.config = config_of(file); });
  const auto storage = std::make_shared<Storage>(folder);
  const TensorFiles& files = storage->files;
  const std::string prefix = files.contains("wte.weight") ? "" : "transformer.";
  const std::string layers = std::to_string(read.config.layers);
  if (files.contains(prefix + "h." + layers + ".ln_1.weight")) {
    files.refuse("it has more layers than config.json's " + layers);
  }
  for (const auto& [name, shape] : tensor_shapes(read.config)) {
    const Tensor tensor = files.at(prefix + name, shape);
    read.tensors[name] =
        tensor.type == oarlock::DataType::f32
            ? tensor.bytes
            : std::as_bytes(std::span(storage->widened.emplace_back(tensor.widened())));
  }
  read.storage = storage;
  read.vocabulary = read_vocabulary(folder, read.config.vocabulary, read.config.end_of_text);
  return read;
}

Checkpoint random_checkpoint() {
  Checkpoint made{};
  made.config = {.layers = 2,
                 .heads = 4,
                 .width = 64,
                 .hidden = 256,
                 .context = 1024,
                 .vocabulary = 257,
                 .end_of_text = 256,
                 .epsilon = 1e-5F};
  made.vocabulary = byte_vocabulary();

  const auto storage = std::make_shared<std::list<std::vector<float>>>();
  std::mt19937 random;  // its numbers are standard, where those of the distributions are not
  for (const auto& [name, shape] : tensor_shapes(made.config)) {
    auto& values = storage->emplace_back(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    const float mean = shape.size() == 1 && name.ends_with(".weight") ? 1 : 0;
    for (std::size_t index = 0; index < values.size(); ++index) {
      // Only letters have large embeddings, so the model writes text that can be printed.
      const int token = index / shape.back();
      const bool faint = name == "wte.weight" && (token > 'z' || std::islower(token) == 0);
      const float spread = faint || shape.size() == 1 ? 0.05F : 0.4F;
      values[index] = mean + spread * (static_cast<float>(random() >> 8) * 0x1p-23F - 1);
    }
    made.tensors[name] = std::as_bytes(std::span(values));
  }
  made.storage = storage;
  return made;
}

}  // namespace gpt2
