#include "model.hpp"

#include "common/command_line.hpp"

namespace gpt2 {
namespace {

using oarlock::Buffer;

template <class Element = float>
int count_of(View view) {
  return static_cast<int>(view.size() / sizeof(Element));
}

}  // namespace

/// One pass through the model, on a live stream or on a recording's. Buffers are dropped while
/// their work is still to come: the pool reuses them in stream order, and a graph plans them.
class Model::Step {
 public:
  Step(const Model& model, oarlock::Stream stream, bool awaits_weights)
      : model_(model), stream_(std::move(stream)), awaits_weights_(awaits_weights) {}

  void run(View ids) const {
    const int rows = count_of<int>(ids), width = config_.width, vocabulary = config_.vocabulary;
    const Buffer x = allocate(rows, width, "residual");
    await(model_.embeddings_uploaded_);
    stream_.launch(kernels_.embed, shape(rows), writes(x), reads(ids), reads(model_.words_),
                   reads(model_.positions_), reads(model_.length_));
    for (const Block& block : model_.blocks_) run_block(block, x, rows);

    // A copy, since an OpenCL kernel takes only slices that start on the device's alignment.
    const Buffer last = allocate(1, width, "last row"), normal = allocate(1, width, "normalized");
    stream_.copy(last, x.slice(x.size() - last.size(), last.size()));
    normalize(normal, last, model_.final_norm_);
    const Buffer logits = allocate(1, vocabulary, "logits");
    gemm(stream_, {logits, 1, vocabulary}, {normal, 1, width},
         {.data = model_.words_, .rows = vocabulary, .columns = width, .transpose = true});
    stream_.launch(kernels_.choose, shape(1), writes(model_.chosen_), writes(model_.length_),
                   reads(logits), vocabulary, rows);
  }

 private:
  enum class Finish { assign, gelu, add };

  void run_block(const Block& block, View x, int rows) const {
    const Buffer branch = allocate(rows, config_.width, "branch");
    {
      const Buffer qkv = allocate(rows, 3 * config_.width, "queries, keys and values");
      normalize(branch, x, block.attention_norm);
      linear(qkv, branch, block.qkv, Finish::assign);
      stream_.launch(kernels_.remember, shape(rows), writes(block.cache), reads(qkv),
                     reads(model_.length_));
      stream_.launch(kernels_.attend, shape({rows, config_.heads}), writes(branch), reads(qkv),
                     reads(block.cache), reads(model_.length_));
      linear(x, branch, block.projection, Finish::add);
    }
    const Buffer hidden = allocate(rows, config_.hidden, "hidden");
    normalize(branch, x, block.mlp_norm);
    linear(hidden, branch, block.expansion, Finish::gelu);
    linear(x, hidden, block.contraction, Finish::add);
  }

  void normalize(View out, View x, const Weights& weights) const {
    await(weights.uploaded);
    stream_.launch(kernels_.layer_norm, shape(count_of(x) / config_.width), writes(out), reads(x),
                   reads(weights.weight), reads(weights.bias), config_.epsilon);
  }

  void linear(View out, View x, const Weights& weights, Finish finish) const {
    const int columns = count_of(weights.bias), depth = count_of(weights.weight) / columns;
    const int rows = count_of(x) / depth;
    await(weights.uploaded);
    gemm(stream_, {out, rows, columns}, {x, rows, depth}, {weights.weight, depth, columns},
         {.beta = finish == Finish::add ? 1.0 : 0.0});
    stream_.launch(kernels_.add_bias, shape(rows), writes(out), reads(weights.bias), columns,
                   finish == Finish::gelu ? 1 : 0);
  }

  void await(const oarlock::Event& uploaded) const {
    if (awaits_weights_) stream_.wait(uploaded);
  }
  [[nodiscard]] oarlock::LaunchShape shape(oarlock::Dim groups) const {
    return {groups, kernels_.lanes};
  }
  [[nodiscard]] Buffer allocate(int rows, int columns, std::string_view label) const {
    return stream_.allocate(sizeof(float) * rows * columns, {.label = label});
  }

  const Model& model_;
  const Config& config_ = model_.config_;
  const Kernels& kernels_ = model_.kernels_;
  oarlock::Stream stream_;
  bool awaits_weights_;
};

Model::Model(const oarlock::Context& context, const Checkpoint& checkpoint, int positions)
    : config_(checkpoint.config), stream_(context.compute()) {
  const oarlock::Stream transfer = context.transfer();
  // The copy reads the checkpoint in place, which is kept until the last such copy has ended.
  const auto upload = [&](const std::string& name) {
    const std::span<const std::byte> bytes = checkpoint.tensors.at(name);
    const Buffer stored = Buffer::adopt(
        transfer, bytes.data(), bytes.size(),
        {.kind = oarlock::MemoryKind::host, .release = [keep = checkpoint.storage] {}});
    Buffer tensor = transfer.allocate(bytes.size(), {.label = name});
    transfer.copy(tensor, stored);
    return tensor;
  };
  const auto weights = [&](const std::string& name) {
    return Weights{upload(name + ".weight"), upload(name + ".bias"), transfer.record()};
  };

  // In the order of use, so that each step can start as soon as its own weights have arrived.
  words_ = upload("wte.weight");
  positions_ = upload("wpe.weight");
  embeddings_uploaded_ = transfer.record();
  for (int layer = 0; layer < config_.layers; ++layer) {
    const std::string block = "h." + std::to_string(layer);
    blocks_.push_back({weights(block + ".ln_1"), weights(block + ".attn.c_attn"),
                       weights(block + ".attn.c_proj"), weights(block + ".ln_2"),
                       weights(block + ".mlp.c_fc"), weights(block + ".mlp.c_proj"),
                       stream_.allocate(sizeof(float) * positions * 2 * config_.width,
                                        {.label = "keys and values"})});
  }
  final_norm_ = weights("ln_f");
  chosen_ = stream_.allocate(sizeof(int), {.label = "token"});
  length_ = stream_.allocate(sizeof(int), {.label = "length"});
  kernels_ = runs_host_kernels(stream_.device()) ? host_kernels(config_)
                                                 : device_kernels(stream_.device(), config_);
}

void Model::start(View ids) {
  stream_.zero(length_);
  Step(*this, stream_, /*awaits_weights=*/true).run(ids);
}

void Model::advance() {
  if (!decode_) {
    oarlock::Recording recording(stream_.device(), {.name = "decode"});
    // Each replay follows `start` on its stream, and so the uploads too.
    Step(*this, recording.stream(), /*awaits_weights=*/false).run(chosen_);
    decode_ = recording.finish();
  }
  stream_.replay(*decode_);
}

}  // namespace gpt2
