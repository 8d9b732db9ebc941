#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels.hpp"

namespace gpt2 {
namespace {

using oarlock::HostLaunch;

float dot(const float* left, const float* right, int count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

void add_scaled(float* to, const float* from, float scale, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) to[i] += scale * from[i];
}

/// Calls body(index) for each index below `count`, on the stream's threads.
template <class Body>
void for_each(const HostLaunch& launch, std::size_t count, Body body) {
  launch.threads.parallel_for(count, [&](std::size_t begin, std::size_t end) {
    for (std::size_t index = begin; index < end; ++index) body(index);
  });
}

void embed(const HostLaunch& launch, int width, float* x, const int* ids, const float* words,
           const float* positions, const int* length) {
  for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
    float* const out = x + row * width;
    std::copy_n(words + static_cast<std::size_t>(ids[row]) * width, width, out);
    add_scaled(out, positions + (*length + row) * width, 1, width);
  });
}

void layer_norm(const HostLaunch& launch, int width, float* out, const float* x, const float* gain,
                const float* bias, const float* epsilon) {
  for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
    const float* const from = x + row * width;
    float* const to = out + row * width;
    const float mean = std::accumulate(from, from + width, 0.0F) / width;
    for (int i = 0; i < width; ++i) to[i] = from[i] - mean;
    const float scale = 1 / std::sqrt(dot(to, to, width) / width + *epsilon);
    for (int i = 0; i < width; ++i) to[i] = to[i] * scale * gain[i] + bias[i];
  });
}

void add_bias(const HostLaunch& launch, int /*model_width*/, float* x, const float* bias,
              const int* width, const int* gelu) {
  const int piece = *gelu != 0 ? std::gcd(*width, 256) : *width;  // a row of GELU is worth sharing
  for_each(launch, launch.shape.groups.x * *width / piece, [&](std::size_t index) {
    const std::span values(x + index * piece, piece);
    add_scaled(values.data(), bias + index * piece % *width, 1, piece);
    if (*gelu == 0) return;
    for (float& v : values) v /= 1 + std::exp(-1.5957691F * (v + 0.044715F * v * v * v));
  });
}

void remember(const HostLaunch& launch, int width, float* cache, const float* qkv,
              const int* length) {
  for (std::size_t row = 0; row < launch.shape.groups.x; ++row) {
    std::copy_n(qkv + (row * 3 + 1) * width, 2 * width, cache + (*length + row) * 2 * width);
  }
}

void attend(const HostLaunch& launch, int width, float* out, const float* qkv, const float* cache,
            const int* length) {
  const std::size_t rows = launch.shape.groups.x, heads = launch.shape.groups.y;
  const int size = width / static_cast<int>(heads);
  for_each(launch, heads * rows, [&](std::size_t index) {
    const std::size_t row = index % rows, column = index / rows * size, seen = *length + row + 1;
    const float* const query = qkv + row * 3 * width + column;
    const float* const keys = cache + column;
    auto* const scores =
        reinterpret_cast<float*>(launch.threads.scratch(seen * sizeof(float)).data());
    for (std::size_t t = 0; t < seen; ++t) {
      scores[t] = dot(query, keys + t * 2 * width, size) / std::sqrt(static_cast<float>(size));
    }
    const float most = *std::max_element(scores, scores + seen);
    float sum = 0;
    for (float& score : std::span(scores, seen)) sum += score = std::exp(score - most);
    float* const result = out + row * width + column;
    std::fill_n(result, size, 0.0F);
    for (std::size_t t = 0; t < seen; ++t) {
      add_scaled(result, keys + t * 2 * width + width, scores[t] / sum, size);
    }
  });
}

void choose(const HostLaunch& /*launch*/, int /*width*/, int* id, int* length, const float* logits,
            const int* count, const int* rows) {
  int best = 0;
  float most = logits[0];
  for (int i = 1; i < *count; ++i) {
    if (logits[i] > most) [[unlikely]]
      most = logits[best = i];
  }
  *id = best;
  *length += *rows;
}

/// Each of the launch's arguments reaches `body` as a pointer, to its memory or to its value.
template <class... Types>
oarlock::Kernel kernel_of(const char* name, void (*body)(const HostLaunch&, int, Types*...),
                          int width) {
  return oarlock::Kernel::host(name, [=](const HostLaunch& launch) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      body(launch, width, static_cast<Types*>(launch.arguments[Index])...);
    }
    (std::index_sequence_for<Types...>{});
  });
}

}  // namespace

Kernels host_kernels(const Config& config) {
  const int width = config.width;
  return {kernel_of("embed", embed, width),       kernel_of("layer_norm", layer_norm, width),
          kernel_of("add_bias", add_bias, width), kernel_of("remember", remember, width),
          kernel_of("attend", attend, width),     kernel_of("choose", choose, width)};
}

}  // namespace gpt2
