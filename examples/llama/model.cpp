#include "model.hpp"

#include <algorithm>
#include <cmath>

#include "common/command_line.hpp"

namespace llama {
namespace {

using oarlock::Support;

/// An OpenCL kernel takes only slices that start on the device's alignment.
constexpr std::size_t aligned(std::size_t bytes) { return (bytes + 511) / 512 * 512; }

std::size_t bytes_of(const Stack& stack, DataType type) {
  std::size_t bytes = 0;
  for (const Tensor& tensor : stack) bytes += tensor.count() * size_of(type);
  return bytes;
}

/// The columns of a pass's two widest temporaries: what gemm reads, and what it writes.
int operand_width(const Config& config) {
  return std::max({config.width, config.hidden, config.heads * config.head_size});
}
int product_width(const Config& config) { return std::max(config.qkv_width(), 2 * config.hidden); }

}  // namespace

Plan::Plan(oarlock::Device device, const Checkpoint& checkpoint, Precision precision, int batch,
           int pages_per_request)
    : layout{checkpoint.config, checkpoint.type},
      batch(batch),
      table_entries(batch * pages_per_request),
      fixed_rows(runs_host_kernels(device)    ? 0
                 : device.backend() == "cuda" ? most_batch
                                              : batch) {
  const auto support = [&](DataType a) {
    return gemm_support(device, DataType::f32, a, layout.type);
  };
  const bool takes_mixed = support(DataType::f32) != Support::none;
  if (precision == Precision::full || (!takes_mixed && support(layout.type) == Support::none))
    layout.type = DataType::f32;
  narrow_decode = precision == Precision::half || !takes_mixed;
  // Rounding pays where the processor multiplies the narrow type as it is.
  const oarlock::Feature own =
      layout.type == DataType::bf16 ? oarlock::Feature::bf16 : oarlock::Feature::matrix_fp16;
  narrow_prompts =
      narrow_decode || (!device.info().simulated && device.supports(own) == Support::native &&
                        support(layout.type) == Support::native);

  checkpoint.weights.map([&](const Stack& stack, bool is_matrix) {
    return weight_bytes += aligned(bytes_of(stack, is_matrix ? layout.type : DataType::f32));
  });
  const Config& config = layout.config;
  const std::size_t row = 2 * config.width + operand_width(config) + product_width(config);
  const std::size_t decode = std::max(batch, fixed_rows) * (row + config.vocabulary);
  const std::size_t inputs = most_prompt_rows * (config.head_size + 4) + table_entries;
  // A pool keeps small buffers apart from large ones, and each kind has a last page.
  activation_bytes = 4 * (most_prompt_rows * row + decode + inputs) + (4 << 20);
  if (device.backend() == "cuda") {  // a workspace for the stream, and one for the graphs
    library_bytes = (device.info().compute_capability >= oarlock::Version{9} ? 32 : 8) << 20;
    activation_bytes += library_bytes;
  } else if (device.backend() == "opencl" && layout.type == DataType::f32) {
    // CLBlast may make padded copies of all three matrices.
    const std::size_t columns = std::max(config.vocabulary, product_width(config)) + 128;
    library_bytes = activation_bytes + 4 * columns * (config.width + 128);
  }
}

/// One pass through the model, on the live stream or on a recording's. Its buffers are dropped
/// while their work is still to come: the pool reuses them in stream order, and a graph plans them.
class Model::Pass {
 public:
  Pass(const Model& model, Stream stream, View cache, oarlock::Part pages, int rows, bool decodes)
      : model_(model),
        stream_(std::move(stream)),
        cache_(cache),
        pages_(std::move(pages)),
        rows_(rows),
        product_rows_(decodes ? std::max(rows, model.plan_.fixed_rows) : rows),
        decodes_(decodes),
        narrow_(decodes ? model.plan_.narrow_decode : model.plan_.narrow_prompts) {}

  void run() const {
    const Weights<View>& weights = model_.weights_;
    const oarlock::Access rows = reads(model_.rows_), tables = reads(model_.tables_),
                          turns = reads(model_.turns_);
    oarlock::Access stores = writes(cache_), loads = reads(cache_);
    stores.part = loads.part = pages_;

    stream_.launch(kernels_.embed, shape(), writes(change_), rows, reads(weights.embeddings));
    for (int index = 0; index < config_.layers; ++index) {
      const auto& layer = weights.layers[index];
      normalize(layer.attention_gain, index == 0);
      multiply(product_, layer.qkv, config_.width, "queries, keys and values");
      stream_.launch(kernels_.remember, shape(), stores, reads(product_), rows, tables, turns,
                     index);
      if (!decodes_ && index + 1 == config_.layers) return;  // a prompt only fills the cache
      stream_.launch(kernels_.attend, shape(config_.heads), writes(operand_), loads,
                     reads(product_), rows, tables, turns, index, narrow_);
      multiply(change_, layer.projection, config_.heads * config_.head_size, "projection");
      normalize(layer.mlp_gain, false);
      multiply(product_, layer.gate_and_up, config_.width, "gate and up");
      stream_.launch(kernels_.activate, shape(), writes(operand_), reads(product_), narrow_);
      multiply(change_, layer.down, config_.hidden, "down");
    }
    normalize(weights.final_gain, false);
    const Buffer logits = allocate(config_.vocabulary, "logits");
    multiply(logits, weights.head.value_or(weights.embeddings), config_.width, "head");
    stream_.launch(kernels_.choose, shape(), writes(model_.chosen_), reads(logits));
  }

 private:
  void normalize(View gain, bool first) const {
    stream_.launch(kernels_.rms_norm, shape(), writes(operand_), writes(residual_), reads(change_),
                   reads(gain), first ? 1 : 0, narrow_);
  }

  /// out = the operand, of `depth` columns, times the transposed weights.
  void multiply(View out, View weights, std::int64_t depth, std::string_view label) const {
    const DataType type = model_.plan_.layout.type;
    const auto columns = static_cast<std::int64_t>(weights.size() / size_of(type)) / depth;
    gemm(stream_, {out, product_rows_, columns},
         {operand_, product_rows_, depth, narrow_ != 0 ? type : DataType::f32},
         {.data = weights, .rows = columns, .columns = depth, .type = type, .transpose = true},
         {.label = label});
  }

  [[nodiscard]] oarlock::LaunchShape shape(int heads = 1) const {
    return {{rows_, heads}, kernels_.lanes};
  }
  [[nodiscard]] Buffer allocate(int columns, std::string_view label) const {
    return model_.activations_.allocate(stream_, sizeof(float) * product_rows_ * columns,
                                        {.label = label});
  }

  const Model& model_;
  const Config& config_ = model_.plan_.layout.config;
  const Kernels& kernels_ = model_.kernels_;
  Stream stream_;
  View cache_;
  oarlock::Part pages_;
  int rows_, product_rows_;
  bool decodes_;
  int narrow_;
  Buffer product_ = allocate(product_width(config_), "product");
  Buffer operand_ = allocate(operand_width(config_), "operand");
  Buffer residual_ = allocate(config_.width, "residual");
  Buffer change_ = allocate(config_.width, "change");  // what a branch adds to the residual
};

Model::Model(Stream stream, const Plan& plan, const Checkpoint& checkpoint, bool uses_graphs)
    : stream_(std::move(stream)),
      plan_(plan),
      uses_graphs_(uses_graphs),
      kernels_(runs_host_kernels(stream_.device()) ? host_kernels(plan.layout)
                                                   : device_kernels(stream_.device(), plan.layout)),
      // The cache grows until the budget is spent, and the guarantee keeps this from it.
      activations_(stream_.device(),
                   {.name = "activations", .guaranteed_bytes = plan.activation_bytes}) {
  const Config& config = plan.layout.config;
  const auto allocate = [&](std::size_t bytes, std::string_view label) {
    Buffer buffer = activations_.allocate(stream_, bytes, {.label = label});
    stream_.zero(buffer);
    return buffer;
  };
  rows_ = allocate(most_prompt_rows * sizeof(Row), "rows");
  tables_ = allocate(plan.table_entries * sizeof(int), "page tables");
  turns_ = allocate(most_prompt_rows * sizeof(float) * config.head_size, "turns");
  chosen_ = allocate(most_batch * sizeof(int), "chosen tokens");
  for (int i = 0; i < config.head_size; i += 2) {
    frequencies_.push_back(1 /
                           std::pow(config.rope_theta, static_cast<float>(i) / config.head_size));
  }
  load(checkpoint);
}

// The weights lie in as few allocations as the device allows, so that a budget need not leave room
// for gaps. They pass through a few megabytes at a time, so that the host never holds them too.
void Model::load(const Checkpoint& checkpoint) {
  constexpr std::size_t step = 1 << 20;
  const std::size_t largest = stream_.device().memory().max_allocation_bytes;
  std::vector<std::size_t> sizes;
  const auto places = checkpoint.weights.map([&](const Stack& stack, bool is_matrix) {
    const DataType type = is_matrix ? plan_.layout.type : DataType::f32;
    const std::size_t bytes = aligned(bytes_of(stack, type));
    if (sizes.empty() || sizes.back() + bytes > largest) sizes.push_back(0);
    sizes.back() += bytes;
    return std::tuple(&stack, type, sizes.size() - 1, sizes.back() - bytes);
  });
  for (const std::size_t bytes : sizes)
    slabs_.push_back(stream_.allocate(bytes, {.label = "weights"}));
  stream_.device().pool().trim();

  weights_ = places.map([&](const auto& place, bool /*is_matrix*/) {
    auto [stack, type, slab, at] = place;
    const View whole = slabs_[slab].slice(at, bytes_of(*stack, type));
    for (const Tensor& tensor : *stack) {
      for (std::size_t first = 0; first < tensor.count(); first += step) {
        const Tensor part = tensor.part(first, step);
        const View to = slabs_[slab].slice(at, part.count() * size_of(type));
        part.type == type ? stream_.upload(to, part.bytes) : stream_.upload(to, part.widened());
        at += to.size();
        stream_.synchronize();
        if (checkpoint.files) checkpoint.files->unload();
      }
    }
    return whole;
  });
}

void Model::warm_up(View cache) {
  // A stream's first product takes the vendor's workspace, and its first upload and download take
  // staging memory.
  const DataType type = plan_.layout.type;
  gemm(stream_, {chosen_, 1, 1}, {rows_, 1, 1, plan_.narrow_prompts ? type : DataType::f32},
       {turns_, 1, 1, type});
  std::vector<int> none(most_batch);
  stream_.upload(chosen_, none);
  stream_.download(none, chosen_);
  if (!uses_graphs_) return;
  // The largest comes first, and has room for the temporaries of all. Where a graph asks nothing
  // else of the driver, the others wait until they are needed, since each takes host memory.
  const int least = stream_.device().backend() == "cpu" ? plan_.batch : 1;
  for (int rows = plan_.batch; rows >= least; --rows) graph_for(rows, cache);
}

const oarlock::Graph& Model::graph_for(int rows, View cache) {
  if (const auto found = graphs_.find(rows); found != graphs_.end()) return found->second;
  oarlock::GraphOptions options{.name = "decode " + std::to_string(rows), .pool = activations_};
  if (!graphs_.empty()) options.share_memory = graphs_.begin()->second;
  oarlock::Recording recording(stream_.device(), options);
  Pass(*this, recording.stream(), cache, {}, rows, /*decodes=*/true).run();
  return graphs_.emplace(rows, recording.finish()).first->second;
}

oarlock::Blocks Model::send(const Batch& batch) const {
  std::vector<float> turns;
  for (const Row& row : batch.rows) {
    for (const float frequency : frequencies_) turns.push_back(std::cos(frequency * row.position));
    for (const float frequency : frequencies_) turns.push_back(std::sin(frequency * row.position));
  }
  const auto upload = [&](View to, const auto& values) {
    stream_.upload(to.slice(0, std::span(values).size_bytes()), values);
  };
  upload(rows_, batch.rows);
  upload(tables_, batch.tables);
  upload(turns_, turns);
  return {plan_.layout.page_bytes(), batch.tables};
}

void Model::read_prompt(View cache, const Batch& batch) const {
  Pass(*this, stream_, cache, send(batch), batch.rows.size(), /*decodes=*/false).run();
  stream_.synchronize();  // or the queued work of many prompts would take megabytes of the host
}

std::vector<int> Model::decode(View cache, const Batch& batch) {
  const int rows = static_cast<int>(batch.rows.size());
  const oarlock::Blocks pages = send(batch);
  if (!uses_graphs_) {
    Pass(*this, stream_, cache, pages, rows, /*decodes=*/true).run();
  } else {
    // The graph names the whole cache. This promise lets other pages be swapped meanwhile.
    stream_.replay(graph_for(rows, cache), {writes(cache, pages)});
  }
  std::vector<int> tokens(rows);
  stream_.download(tokens, chosen_.slice(0, rows * sizeof(int)));
  if (std::ranges::min(tokens) < 0) {
    throw std::runtime_error(
        "the model's logits are not numbers: a weight is not one, or a value "
        "overflowed f16, which --precision full avoids");
  }
  return tokens;
}

}  // namespace llama
