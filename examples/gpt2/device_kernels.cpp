#include <algorithm>

#include "common/dialects.hpp"
#include "kernels.hpp"

namespace gpt2 {
namespace {

constexpr std::uint64_t most_lanes = 64;  // the threads of a group, where a kernel takes as many

// One group works on each row, or on each head of a row.
constexpr const char* kernel_source = R"(
#define HEAD_SIZE (WIDTH / HEADS)

KERNEL embed(GLOBAL float* x, GLOBAL const int* ids, GLOBAL const float* words,
             GLOBAL const float* positions, GLOBAL const int* length) {
  EACH(i, WIDTH) {
    x[ROW * WIDTH + i] = words[ids[ROW] * WIDTH + i] + positions[(*length + ROW) * WIDTH + i];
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

KERNEL remember(GLOBAL float* cache, GLOBAL const float* qkv, GLOBAL const int* length) {
  EACH(i, 2 * WIDTH) cache[(*length + ROW) * 2 * WIDTH + i] = qkv[(ROW * 3 + 1) * WIDTH + i];
}

KERNEL attend(GLOBAL float* out, GLOBAL const float* qkv, GLOBAL const float* cache,
              GLOBAL const int* length) {
  SHARED float parts[MOST_LANES], scores[CONTEXT];
  GLOBAL const float* query = qkv + ROW * 3 * WIDTH + HEAD * HEAD_SIZE;
  GLOBAL const float* keys = cache + HEAD * HEAD_SIZE;
  const int seen = *length + ROW + 1;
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

KERNEL choose(GLOBAL int* id, GLOBAL int* length, GLOBAL const float* logits, int count, int rows) {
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
    *length += rows;
  }
}
)";

oarlock::Program compile(oarlock::Device device, const Config& config) {
  return oarlock::Program::compile(device, dialect_of(device) + kernel_source,
                                   {.flags = {"-DMOST_LANES=" + std::to_string(most_lanes),
                                              "-DWIDTH=" + std::to_string(config.width),
                                              "-DHEADS=" + std::to_string(config.heads),
                                              "-DCONTEXT=" + std::to_string(config.context)}});
}

}  // namespace

Kernels device_kernels(oarlock::Device device, const Config& config) {
  const oarlock::Program program = compile(device, config);
  Kernels kernels{program.kernel("embed"),    program.kernel("layer_norm"),
                  program.kernel("add_bias"), program.kernel("remember"),
                  program.kernel("attend"),   program.kernel("choose")};
  kernels.lanes = most_lanes;
  for (const oarlock::Kernel& kernel : {kernels.embed, kernels.layer_norm, kernels.add_bias,
                                        kernels.remember, kernels.attend, kernels.choose}) {
    kernels.lanes = std::min(kernels.lanes, kernel.max_group_size());
  }
  return kernels;
}

}  // namespace gpt2
