#include "checkpoint.hpp"

#include <cctype>
#include <list>
#include <random>

namespace gpt2 {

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

std::string spell(unsigned char byte) {
  if (byte > ' ' && byte < 0x7f) return {static_cast<char>(byte)};
  // The bytes that Latin-1 does not print take the code points from 256 on, in order.
  const int point = byte <= ' '    ? 256 + byte
                    : byte <= 0xa0 ? 162 + byte
                    : byte == 0xad ? 323
                                   : byte;
  return {static_cast<char>(0xc0 | point >> 6), static_cast<char>(0x80 | (point & 0x3f))};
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
  for (int byte = 0; byte < 256; ++byte) made.vocabulary.ids[spell(byte)] = byte;
  made.vocabulary.ids["<|endoftext|>"] = made.config.end_of_text;
  made.vocabulary.added["<|endoftext|>"] = {"<|endoftext|>", made.config.end_of_text};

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
