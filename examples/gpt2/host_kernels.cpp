#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels.hpp"

namespace gpt2 {
namespace {

using oarlock::Task;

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
void for_each(const Task& task, int count, Body body) {
  task.threads().parallel_for(count, [&](std::size_t begin, std::size_t end) {
    for (std::size_t index = begin; index < end; ++index) body(index);
  });
}

class HostKernels final : public Kernels {
 public:
  HostKernels(const oarlock::Stream& stream, const Config& config)
      : stream_(stream), config_(config) {}

  void embed(View x, View ids, View words, View positions, int first) const override {
    const auto work = [=, width = config_.width](Task& task) {
      for_each(task, count_of<int>(ids), [&](std::size_t row) {
        float* const out = task.data<float>(x) + row * width;
        const std::size_t id = task.data<int>(ids)[row];
        std::copy_n(task.data<float>(words) + id * width, width, out);
        add_scaled(out, task.data<float>(positions) + (first + row) * width, 1, width);
      });
    };
    stream_.submit({writes(x), reads(ids), reads(words), reads(positions)}, work, "embed");
  }

  void normalize(View out, View x, View gain, View bias) const override {
    const auto work = [=, width = config_.width, epsilon = config_.epsilon](Task& task) {
      const float *gains = task.data<float>(gain), *biases = task.data<float>(bias);
      for_each(task, count_of(x) / width, [&](std::size_t row) {
        const float* const from = task.data<float>(x) + row * width;
        float* const to = task.data<float>(out) + row * width;
        const float mean = std::accumulate(from, from + width, 0.0F) / width;
        for (int i = 0; i < width; ++i) to[i] = from[i] - mean;
        const float scale = 1 / std::sqrt(dot(to, to, width) / width + epsilon);
        for (int i = 0; i < width; ++i) to[i] = to[i] * scale * gains[i] + biases[i];
      });
    };
    stream_.submit({writes(out), reads(x), reads(gain), reads(bias)}, work, "normalize");
  }

  void add_bias(View x, View bias, bool gelu) const override {
    const auto work = [=, width = count_of(bias)](Task& task) {
      const int piece = gelu ? std::gcd(width, 256) : width;  // one row of GELU is worth sharing
      for_each(task, count_of(x) / piece, [&](std::size_t index) {
        const std::span values(task.data<float>(x) + index * piece, piece);
        add_scaled(values.data(), task.data<float>(bias) + index * piece % width, 1, piece);
        if (!gelu) return;
        for (float& v : values) v /= 1 + std::exp(-1.5957691F * (v + 0.044715F * v * v * v));
      });
    };
    stream_.submit({writes(x), reads(bias)}, work, "add_bias");
  }

  void attend(View out, View qkv, View cache, int first) const override {
    const auto work = [=, width = config_.width, heads = config_.heads](Task& task) {
      const int rows = count_of(out) / width, size = width / heads;
      for_each(task, heads * rows, [&](std::size_t index) {
        const std::size_t row = index % rows, column = index / rows * size, seen = first + row + 1;
        const float* const query = task.data<float>(qkv) + row * 3 * width + column;
        const float* const keys = task.data<float>(cache) + column;
        auto* const scores =
            reinterpret_cast<float*>(task.threads().scratch(seen * sizeof(float)).data());
        for (std::size_t t = 0; t < seen; ++t) {
          scores[t] = dot(query, keys + t * 2 * width, size) / std::sqrt(static_cast<float>(size));
        }
        const float most = *std::max_element(scores, scores + seen);
        float sum = 0;
        for (float& score : std::span(scores, seen)) sum += score = std::exp(score - most);
        float* const result = task.data<float>(out) + row * width + column;
        std::fill_n(result, size, 0.0F);
        for (std::size_t t = 0; t < seen; ++t) {
          add_scaled(result, keys + t * 2 * width + width, scores[t] / sum, size);
        }
      });
    };
    stream_.submit({writes(out), reads(qkv), reads(cache)}, work, "attend");
  }

  void argmax(View id, View logits) const override {
    const auto work = [=](Task& task) {
      const float* const values = task.data<float>(logits);
      int best = 0;
      float most = values[0];
      for (int i = 1; i < count_of(logits); ++i) {
        if (values[i] > most) [[unlikely]]
          most = values[best = i];
      }
      *task.data<int>(id) = best;
    };
    stream_.submit({writes(id), reads(logits)}, work, "argmax");
  }

 private:
  oarlock::Stream stream_;
  Config config_;
};

}  // namespace

std::unique_ptr<Kernels> host_kernels(const oarlock::Stream& stream, const Config& config) {
  return std::make_unique<HostKernels>(stream, config);
}

}  // namespace gpt2
