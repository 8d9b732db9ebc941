#include <algorithm>

#include "kernels.hpp"

namespace gpt2 {
namespace {

constexpr std::uint64_t most_lanes = 64;  // the threads of a group, where a kernel takes as many

constexpr const char* cuda_dialect = R"(
#define KERNEL extern "C" __global__ void
#define FUNCTION __device__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define LANE ((int)threadIdx.x)
#define LANES ((int)blockDim.x)
#define ROW ((int)blockIdx.x)
#define HEAD ((int)blockIdx.y)
#define BARRIER __syncthreads()
)";

constexpr const char* opencl_dialect = R"(
#define KERNEL kernel void
#define FUNCTION
#define GLOBAL global
#define LOCAL local
#define SHARED local
#define LANE ((int)get_local_id(0))
#define LANES ((int)get_local_size(0))
#define ROW ((int)get_group_id(0))
#define HEAD ((int)get_group_id(1))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
)";

// One group works on each row, or on each head of a row.
constexpr const char* kernel_source = R"(
#define EACH(i, count) for (int i = LANE; i < (count); i += LANES)
#define HEAD_SIZE (WIDTH / HEADS)

FUNCTION float across_lanes(LOCAL float* parts, float mine, int greatest) {
  parts[LANE] = mine;
  BARRIER;
  float all = parts[0];
  for (int i = 1; i < LANES; ++i) all = greatest ? fmax(all, parts[i]) : all + parts[i];
  BARRIER;
  return all;
}

KERNEL embed(GLOBAL float* x, GLOBAL const int* ids, GLOBAL const float* words,
             GLOBAL const float* positions, int first) {
  EACH(i, WIDTH) {
    x[ROW * WIDTH + i] = words[ids[ROW] * WIDTH + i] + positions[(first + ROW) * WIDTH + i];
  }
}

KERNEL layer_norm(GLOBAL float* out, GLOBAL const float* x, GLOBAL const float* gain,
                  GLOBAL const float* bias, float epsilon) {
  SHARED float parts[MOST_LANES];
  GLOBAL const float* row = x + ROW * WIDTH;
  float sum = 0, squares = 0;
  EACH(i, WIDTH) sum += row[i];
  const float mean = across_lanes(parts, sum, 0) / WIDTH;
  EACH(i, WIDTH) squares += (row[i] - mean) * (row[i] - mean);
  const float scale = 1 / sqrt(across_lanes(parts, squares, 0) / WIDTH + epsilon);
  EACH(i, WIDTH) out[ROW * WIDTH + i] = (row[i] - mean) * scale * gain[i] + bias[i];
}

KERNEL add_bias(GLOBAL float* x, GLOBAL const float* bias, int width, int gelu) {
  EACH(i, width) {
    const float v = x[ROW * width + i] + bias[i];
    x[ROW * width + i] = gelu ? v / (1 + exp(-1.5957691f * (v + 0.044715f * v * v * v))) : v;
  }
}

KERNEL attend(GLOBAL float* out, GLOBAL const float* qkv, GLOBAL const float* cache, int first) {
  SHARED float parts[MOST_LANES], scores[CONTEXT];
  GLOBAL const float* query = qkv + ROW * 3 * WIDTH + HEAD * HEAD_SIZE;
  GLOBAL const float* keys = cache + HEAD * HEAD_SIZE;
  const int seen = first + ROW + 1;
  float most = -3e38f, sum = 0;
  EACH(t, seen) {
    float score = 0;
    for (int i = 0; i < HEAD_SIZE; ++i) score += query[i] * keys[t * 2 * WIDTH + i];
    scores[t] = score / sqrt((float)HEAD_SIZE);
    most = fmax(most, scores[t]);
  }
  most = across_lanes(parts, most, 1);
  EACH(t, seen) sum += scores[t] = exp(scores[t] - most);
  sum = across_lanes(parts, sum, 0);
  EACH(i, HEAD_SIZE) {
    float result = 0;
    for (int t = 0; t < seen; ++t) result += scores[t] * keys[t * 2 * WIDTH + WIDTH + i];
    out[ROW * WIDTH + HEAD * HEAD_SIZE + i] = result / sum;
  }
}

KERNEL argmax(GLOBAL int* id, GLOBAL const float* logits, int count) {
  SHARED int bests[MOST_LANES];
  int best = 0;
  EACH(i, count) if (logits[i] > logits[best]) best = i;
  bests[LANE] = best;
  BARRIER;
  if (LANE == 0) {
    for (int lane = 1; lane < LANES; ++lane) {
      const int other = bests[lane];
      if (logits[other] > logits[best] || (logits[other] == logits[best] && other < best)) {
        best = other;
      }
    }
    *id = best;
  }
}
)";

oarlock::Program compile(oarlock::Device device, const Config& config) {
  const std::string dialect = device.backend() == "cuda" ? cuda_dialect : opencl_dialect;
  return oarlock::Program::compile(device, dialect + kernel_source,
                                   {.flags = {"-DMOST_LANES=" + std::to_string(most_lanes),
                                              "-DWIDTH=" + std::to_string(config.width),
                                              "-DHEADS=" + std::to_string(config.heads),
                                              "-DCONTEXT=" + std::to_string(config.context)}});
}

oarlock::LaunchShape shape(const oarlock::Kernel& kernel, oarlock::Dim groups) {
  return {groups, std::min(kernel.max_group_size(), most_lanes)};
}

class DeviceKernels final : public Kernels {
 public:
  DeviceKernels(const oarlock::Stream& stream, const Config& config)
      : stream_(stream), config_(config) {}

  void embed(View x, View ids, View words, View positions, int first) const override {
    stream_.launch(embed_, shape(embed_, rows_of(x)), writes(x), reads(ids), reads(words),
                   reads(positions), first);
  }
  void normalize(View out, View x, View gain, View bias) const override {
    stream_.launch(normalize_, shape(normalize_, rows_of(x)), writes(out), reads(x), reads(gain),
                   reads(bias), config_.epsilon);
  }
  void add_bias(View x, View bias, bool gelu) const override {
    stream_.launch(add_bias_, shape(add_bias_, x.size() / bias.size()), writes(x), reads(bias),
                   count_of(bias), gelu ? 1 : 0);
  }
  void attend(View out, View qkv, View cache, int first) const override {
    stream_.launch(attend_, shape(attend_, {rows_of(out), config_.heads}), writes(out), reads(qkv),
                   reads(cache), first);
  }
  void argmax(View id, View logits) const override {
    stream_.launch(argmax_, shape(argmax_, 1), writes(id), reads(logits), count_of(logits));
  }

 private:
  int rows_of(View x) const { return count_of(x) / config_.width; }

  oarlock::Stream stream_;
  Config config_;
  oarlock::Program program_ = compile(stream_.device(), config_);
  oarlock::Kernel embed_ = program_.kernel("embed"), normalize_ = program_.kernel("layer_norm"),
                  add_bias_ = program_.kernel("add_bias"), attend_ = program_.kernel("attend"),
                  argmax_ = program_.kernel("argmax");
};

}  // namespace

std::unique_ptr<Kernels> device_kernels(const oarlock::Stream& stream, const Config& config) {
  return std::make_unique<DeviceKernels>(stream, config);
}

}  // namespace gpt2
