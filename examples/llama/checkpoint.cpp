#include "checkpoint.hpp"

#include <cstring>
#include <list>
#include <random>
#include <set>

#include "common/half.hpp"

namespace llama {
namespace {

using Shape = std::vector<std::size_t>;

void refuse_other_architectures(const Settings& file) {
  for (const char* key : {"rope_scaling/rope_type", "rope_scaling/type",
                          "rope_parameters/rope_type", "rope_parameters/type"}) {
    file.require_one_of(key, {R"("default")"});
  }
  if (!file.has("rope_scaling/rope_type") && !file.has("rope_scaling/type")) {
    file.require_one_of("rope_scaling", {"null", "{}"});
  }
  for (const char* key : {"partial_rotary_factor", "rope_parameters/partial_rotary_factor"}) {
    file.require_one_of(key, {"1"});
  }
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    file.require_one_of(key, {"false"});
  }
  if (file.text("use_sliding_window") != "false") file.require_one_of("sliding_window", {"null"});
  file.require_one_of("hidden_act", {R"("silu")", R"("swish")"});
  file.require_one_of("quantization_config", {"null"});
  file.require_one_of("model_type", {R"("llama")"});
  file.require_one_of("architectures",
                      {R"(["LlamaForCausalLM"])", R"(["LLaMAForCausalLM"])", R"(["LlamaModel"])"});
  file.require_one_of("tie_word_embeddings", {"true", "false"});
}

/// What is left out is as in Hugging Face's LlamaConfig.
Config config_of(const Settings& file) {
  using std::to_string;
  refuse_other_architectures(file);
  Config config{};
  config.layers = file.number("num_hidden_layers", 1, 1000);
  config.width = file.number("hidden_size", 1, 1 << 15);
  config.hidden = file.number("intermediate_size", 1, 1 << 17);
  config.heads = file.number("num_attention_heads", 1, 1 << 10);
  config.kv_heads = file.number("num_key_value_heads", 1, config.heads, config.heads);
  require(config.heads % config.kv_heads == 0,
          "num_key_value_heads, " + to_string(config.kv_heads) +
              ", does not divide num_attention_heads, " + to_string(config.heads));
  config.head_size = file.number("head_dim", 2, most_head_size, config.width / config.heads);
  require(config.head_size % 2 == 0 && config.head_size >= 2 && config.head_size <= most_head_size,
          "head_dim is " + to_string(config.head_size) + ", and must be even, from 2 to " +
              to_string(most_head_size));
  config.context = file.number("max_position_embeddings", 1, 1 << 24, 2048);
  config.vocabulary = file.number("vocab_size", 1, INT32_MAX / config.width);
  config.epsilon = file.positive("rms_norm_eps", 1e-6F);
  config.rope_theta = file.positive("rope_theta", 10000);
  for (const char* newer : {"rope_parameters/rope_theta", "rope_scaling/rope_theta"}) {
    config.rope_theta = file.positive(newer, config.rope_theta);
  }
  config.start_of_text = -1;
  return config;
}

void read_special_tokens(const Settings& file, Config& into) {
  if (const std::vector<int> ids = file.numbers("bos_token_id"); !ids.empty()) {
    into.start_of_text = ids[0] < into.vocabulary ? ids[0] : -1;
  }
  if (file.has("eos_token_id")) into.ends_of_text = file.numbers("eos_token_id");
}

/// Asks tensor(name, shape) for all but the head.
template <class Find>
Weights<Stack> weights_of(const Config& config, Find tensor) {
  const std::size_t width = config.width, hidden = config.hidden, vocabulary = config.vocabulary;
  const std::size_t queries = config.heads * config.head_size;
  const std::size_t keys = config.kv_heads * config.head_size;
  Weights<Stack> weights{
      {tensor("embed_tokens", {vocabulary, width})}, {tensor("norm", {width})}, {}, {}};
  for (int layer = 0; layer < config.layers; ++layer) {
    const auto own = [&](const char* name, const Shape& shape) {
      return tensor("layers." + std::to_string(layer) + '.' + name, shape);
    };
    weights.layers.push_back(
        {{own("input_layernorm", {width})},
         {own("self_attn.q_proj", {queries, width}), own("self_attn.k_proj", {keys, width}),
          own("self_attn.v_proj", {keys, width})},
         {own("self_attn.o_proj", {width, queries})},
         {own("post_attention_layernorm", {width})},
         {own("mlp.gate_proj", {hidden, width}), own("mlp.up_proj", {hidden, width})},
         {own("mlp.down_proj", {width, hidden})}});
  }
  return weights;
}

bool same_values(const TensorFiles& files, const Tensor& left, const Tensor& right) {
  constexpr std::size_t step = 1 << 20;
  bool same = left.type == right.type;
  for (std::size_t first = 0; same && first < left.count(); first += step, files.unload()) {
    const std::span<const std::byte> part = left.part(first, step).bytes;
    same = std::memcmp(part.data(), right.part(first, step).bytes.data(), part.size()) == 0;
  }
  return same;
}

void read_weights(const TensorFiles& files, bool tied, Checkpoint& into) {
  const std::string prefix = files.contains("norm.weight") ? "" : "model.", head = "lm_head.weight";
  std::set<std::string> used;
  std::set<DataType> types;
  const auto take = [&](const std::string& name, const Shape& shape) {
    const Tensor tensor = files.at(name, shape);
    used.insert(name);
    if (shape.size() == 2) types.insert(tensor.type);
    return tensor;
  };
  into.weights = weights_of(into.config, [&](const std::string& name, const Shape& shape) {
    const std::string full = prefix + name + ".weight";
    // Of two tied tensors, a file may keep either.
    const bool as_head = name == "embed_tokens" && tied && files.contains(head);
    return take(as_head && !files.contains(full) ? head : full, shape);
  });
  // As in transformers, a head that differs from the embeddings counts, whatever config.json says.
  if (!tied || files.contains(head)) {
    const Tensor stored = take(head, {static_cast<std::size_t>(into.config.vocabulary),
                                      static_cast<std::size_t>(into.config.width)});
    if (!tied || !same_values(files, stored, into.weights.embeddings[0])) {
      into.weights.head = Stack{stored};
    }
  }
  for (const std::string& name : files.names()) {
    if (used.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    files.refuse("it has the tensor " + name + ", which config.json's Llama has no place for");
  }
  into.type = types.size() == 1 ? *types.begin() : DataType::f32;
}

}  // namespace

Checkpoint read_checkpoint(const std::filesystem::path& folder) {
  Checkpoint read{};
  bool tied = false;
  Settings::read(folder / "config.json", [&](const Settings& file) {
    read.config = config_of(file);
    read_special_tokens(file, read.config);
    tied = file.text("tie_word_embeddings") == "true";
  });
  if (const auto file = folder / "generation_config.json"; exists(file)) {
    Settings::read(file, [&](const Settings& own) { read_special_tokens(own, read.config); });
  }
  read_weights(read.files.emplace(folder), tied, read);
  require(exists(folder / "tokenizer.json"),
          (folder / "tokenizer.json").string() +
              ": there is no such file, and this example reads no other tokenizer");
  const std::vector<int>& ends = read.config.ends_of_text;
  read.vocabulary = read_vocabulary(folder, read.config.vocabulary, ends.empty() ? -1 : ends[0]);
  return read;
}

Checkpoint random_checkpoint() {
  Checkpoint made{};
  made.config = {.layers = 2,
                 .width = 64,
                 .hidden = 128,
                 .heads = 4,
                 .kv_heads = 2,
                 .head_size = 16,
                 .context = 2048,
                 .vocabulary = 257,
                 .epsilon = 1e-5F,
                 .rope_theta = 10000,
                 .start_of_text = 256,
                 .ends_of_text = {256}};
  made.vocabulary = byte_vocabulary();
  made.type = DataType::bf16;
  const auto storage = std::make_shared<std::list<std::vector<Bf16>>>();
  std::mt19937 random;  // its numbers are standard, where those of the distributions are not
  const auto draw = [&](const std::string& name, const Shape& shape) {
    auto& values = storage->emplace_back(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    for (std::size_t index = 0; index < values.size(); ++index) {
      // Only letters have large logits, so the model writes text that can be printed.
      const std::size_t token = index / shape.back();
      const bool gain = shape.size() == 1;
      const bool faint = gain || (name == "head" && (token < 'a' || token > 'z'));
      const float spread = faint ? 0x1p-5F : 0.5F;
      const float noise = static_cast<float>(random() >> 8) * 0x1p-23F - 1;
      values[index] = Bf16((gain ? 1.0F : 0.0F) + spread * noise);
    }
    return Tensor{DataType::bf16, std::as_bytes(std::span(values))};
  };
  made.weights = weights_of(made.config, draw);
  made.weights.head = Stack{draw("head", {257, 64})};
  made.made = storage;
  return made;
}

}  // namespace llama
