#include "model.hpp"

namespace gpt2 {
namespace {

using oarlock::Buffer;

std::unique_ptr<Kernels> kernels_for(const oarlock::Stream& stream, const Config& config) {
  const std::string_view backend = stream.device().backend();
  if (backend == "cpu" || backend == "sim") return host_kernels(stream, config);
  if (backend == "cuda" || backend == "opencl") return device_kernels(stream, config);
  throw BadInput("there are no kernels for " + std::string(stream.device().id()) +
                 "; give --device cpu, sim, opencl or cuda");
}

}  // namespace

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
                       allocate(positions, 2 * config_.width, "keys and values")});
  }
  final_norm_ = weights("ln_f");
  kernels_ = kernels_for(stream_, config_);
}

// Buffers are dropped while their work is still queued; the pool reuses them in stream order.
// Waiting again for an upload costs nothing, so every token takes the same path.
Buffer Model::next_token(View ids) {
  const int rows = count_of<int>(ids), width = config_.width;
  const Buffer x = allocate(rows, width, "residual");
  stream_.wait(embeddings_uploaded_);
  kernels_->embed(x, ids, words_, positions_, length_);
  for (const Block& block : blocks_) run_block(block, x, rows);
  length_ += rows;

  // A copy, since an OpenCL kernel takes only slices that start on the device's alignment.
  const Buffer last = allocate(1, width, "last row"), normal = allocate(1, width, "normalized");
  stream_.copy(last, x.slice(x.size() - last.size(), last.size()));
  normalize(normal, last, final_norm_);
  const Buffer logits = allocate(1, config_.vocabulary, "logits");
  gemm(stream_, {logits, 1, config_.vocabulary}, {normal, 1, width},
       {.data = words_, .rows = config_.vocabulary, .columns = width, .transpose = true});
  Buffer id = stream_.allocate(sizeof(int), {.label = "token"});
  kernels_->argmax(id, logits);
  return id;
}

void Model::run_block(const Block& block, View x, int rows) const {
  const int width = config_.width;
  const Buffer branch = allocate(rows, width, "branch");
  {
    const Buffer qkv = allocate(rows, 3 * width, "queries, keys and values");
    normalize(branch, x, block.attention_norm);
    linear(qkv, branch, block.qkv, Finish::assign);
    const std::size_t row = width * sizeof(float);
    stream_.copy(
        block.cache.slice(length_ * 2 * row, rows * 2 * row), qkv.slice(row, qkv.size() - row),
        {.count = static_cast<std::size_t>(rows), .bytes = 2 * row, .source_pitch = 3 * row});
    kernels_->attend(branch, qkv, block.cache, length_);
    linear(x, branch, block.projection, Finish::add);
  }
  const Buffer hidden = allocate(rows, config_.hidden, "hidden");
  normalize(branch, x, block.mlp_norm);
  linear(hidden, branch, block.expansion, Finish::gelu);
  linear(x, hidden, block.contraction, Finish::add);
}

void Model::normalize(View out, View x, const Weights& weights) const {
  stream_.wait(weights.uploaded);
  kernels_->normalize(out, x, weights.weight, weights.bias);
}

void Model::linear(View out, View x, const Weights& weights, Finish finish) const {
  const int columns = count_of(weights.bias), depth = count_of(weights.weight) / columns;
  const int rows = count_of(x) / depth;
  stream_.wait(weights.uploaded);
  gemm(stream_, {out, rows, columns}, {x, rows, depth}, {weights.weight, depth, columns},
       {.beta = finish == Finish::add ? 1.0 : 0.0});
  kernels_->add_bias(out, weights.bias, finish == Finish::gelu);
}

Buffer Model::allocate(int rows, int columns, std::string_view label) const {
  return stream_.allocate(sizeof(float) * rows * columns, {.label = label});
}

}  // namespace gpt2
