#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "host_vectors.hpp"
#include "kernels.hpp"

namespace llama {
namespace {

using oarlock::HostLaunch;

constexpr auto greater_of = [](float left, float right) { return right > left ? right : left; };

/// Calls body(index) for each index below `count`, on the stream's threads.
template <class Body>
void for_each(const HostLaunch& launch, std::size_t count, Body body) {
  launch.threads.parallel_for(count, [&](std::size_t begin, std::size_t end) {
    with_best_vectors([&] {
      for (std::size_t index = begin; index < end; ++index) body(index);
    });
  });
}

/// A block of keys is a line of the page's positions for each element of a head. A block of values
/// has, for each 16 elements of a head, a line of them for each position.
template <class Stored>
class HostKernels {
  static_assert(page_tokens == Line::size);

 public:
  static Kernels make(const Layout& layout) {
    const HostKernels own(layout);
    return {own.kernel("embed", &HostKernels::embed),
            own.kernel("rms_norm", &HostKernels::rms_norm),
            own.kernel("remember", &HostKernels::remember),
            own.kernel("attend", &HostKernels::attend),
            own.kernel("activate", &HostKernels::activate),
            own.kernel("choose", &HostKernels::choose)};
  }

 private:
  explicit HostKernels(const Layout& layout)
      : config_(layout.config), block_(layout.block()), page_(layout.page()) {}

  /// Each of the launch's arguments reaches `body` as a pointer, to its memory or to its value.
  template <class... Types>
  oarlock::Kernel kernel(const char* name,
                         void (HostKernels::*body)(const HostLaunch&, Types*...) const) const {
    return oarlock::Kernel::host(name, [own = *this, body](const HostLaunch& launch) {
      [&]<std::size_t... Index>(std::index_sequence<Index...>) {
        (own.*body)(launch, static_cast<Types*>(launch.arguments[Index])...);
      }
      (std::index_sequence_for<Types...>{});
    });
  }

  /// out[first + i] = value(i)
  template <class Value>
  static void put(void* out, std::size_t first, int count, bool narrow, Value value) {
    const auto write = [&]<class To>(To* to) {
#pragma omp simd
      for (int i = 0; i < count; ++i) to[first + i] = To(value(i));
    };
    narrow ? write(static_cast<Stored*>(out)) : write(static_cast<float*>(out));
  }

  void rotate(float* to, const float* head, const float* turn, float scale) const {
    const int half = config_.head_size / 2;
#pragma omp simd
    for (int i = 0; i < half; ++i) {
      to[i] = (head[i] * turn[i] - head[i + half] * turn[i + half]) * scale;
      to[i + half] = (head[i + half] * turn[i] + head[i] * turn[i + half]) * scale;
    }
  }

  [[nodiscard]] std::size_t keys_at(int layer, int kv_head) const {
    return (layer * config_.kv_heads + kv_head) * 2 * block_;
  }

  void embed(const HostLaunch& launch, float* change, const Row* rows,
             const Stored* embeddings) const {
    const std::size_t width = config_.width;
    for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
      const Stored* const from = embeddings + rows[row].token * width;
      for (std::size_t i = 0; i < width; ++i) change[row * width + i] = static_cast<float>(from[i]);
    });
  }

  void rms_norm(const HostLaunch& launch, void* out, float* x, const float* change,
                const float* gain, const int* first, const int* narrow) const {
    const int width = config_.width;
    for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
      float* const own = x + row * width;
      if (*first != 0) std::fill_n(own, width, 0.0F);
#pragma omp simd
      for (int i = 0; i < width; ++i) own[i] += change[row * width + i];
      const float squares = folded(
          width, 0, [=](int i) { return own[i] * own[i]; }, std::plus());
      const float scale = 1 / std::sqrt(squares / width + config_.epsilon);
      put(out, row * width, width, *narrow, [=](int i) { return own[i] * scale * gain[i]; });
    });
  }

  void remember(const HostLaunch& launch, Stored* cache, const float* qkv, const Row* rows,
                const int* tables, const float* turns, const int* layer) const {
    const int size = config_.head_size, kv_heads = config_.kv_heads;
    const std::size_t count = launch.shape.groups.x;
    for_each(launch, count * kv_heads, [&](std::size_t index) {
      const int row = index % count, head = index / count;
      const int page = rows[row].position / page_tokens, slot = rows[row].position % page_tokens;
      Stored* const keys = cache + tables[rows[row].table + page] * page_ + keys_at(*layer, head);
      const float* const key = qkv + row * config_.qkv_width() + (config_.heads + head) * size;
      float turned[most_head_size];
      Stored narrow[most_head_size];
      rotate(turned, key, turns + row * size, 1);
      put(narrow, 0, size, true, [&](int i) { return turned[i]; });
      for (int i = 0; i < size; ++i)
        keys[i * Line::size + Line::place_of<Stored>(slot)] = narrow[i];
      put(narrow, 0, size, true, [&](int i) { return key[kv_heads * size + i]; });
      for (int first = 0; first < size; first += Line::size) {
        Stored* const line = keys + block_ + first * page_tokens + slot * Line::size;
        for (int i = 0; i < Line::size; ++i) {
          line[Line::place_of<Stored>(i)] = first + i < size ? narrow[first + i] : Stored(0);
        }
      }
    });
  }

  void attend(const HostLaunch& launch, void* out, const Stored* cache, const float* qkv,
              const Row* rows, const int* tables, const float* turns, const int* layer,
              const int* narrow) const {
    // Heads that share their keys go together, unless that would leave threads without work.
    const std::size_t count = launch.shape.groups.x;
    const int size = config_.head_size, padded = block_ / page_tokens;
    const int group = config_.heads / config_.kv_heads;
    const int together = count == 1 ? 1 : group % 3 == 0 ? 3 : group % 2 == 0 ? 2 : 1;
    for_each(launch, count * config_.heads / together, [&](std::size_t index) {
      const int row = index % count, head = index / count * together;
      const int seen = rows[row].position + 1,
                pitch = (seen + page_tokens - 1) / page_tokens * page_tokens;
      const std::size_t floats = together * (2 * padded + pitch);
      auto* const queries = reinterpret_cast<float*>(launch.threads.scratch(4 * floats).data());
      float *const results = queries + together * padded, *const scores =
                                                              results + together * padded;
      std::fill_n(queries, floats, 0.0F);
      for (int own = 0; own < together; ++own) {
        rotate(queries + own * padded, qkv + row * config_.qkv_width() + (head + own) * size,
               turns + row * size, 1 / std::sqrt(static_cast<float>(size)));
      }
      const Stored* const keys = cache + keys_at(*layer, head / group);
      const int* const table = tables + rows[row].table;
      together == 3   ? mix<3>(results, scores, pitch, queries, keys, table, seen)
      : together == 2 ? mix<2>(results, scores, pitch, queries, keys, table, seen)
                      : mix<1>(results, scores, pitch, queries, keys, table, seen);
      for (int own = 0; own < together; ++own) {
        put(out, (row * config_.heads + head + own) * size, size, *narrow,
            [=](int i) { return results[own * padded + i]; });
      }
    });
  }

  /// Adds the values of the first `seen` positions to `results`, weighted by the softmax of scores.
  template <int Heads>
  void mix(float* results, float* scores, int pitch, const float* queries, const Stored* keys,
           const int* table, int seen) const {
    const int padded = block_ / page_tokens, pages = pitch / page_tokens;
    // The keys of each page, and then the values of each.
    const auto block = [&](int index) {
      index = std::min(index, 2 * pages - 1);
      return index < pages ? keys + table[index] * page_
                           : keys + table[index - pages] * page_ + block_;
    };
    for (int page = 0; page < pages; ++page) {
      add_lines<Heads>(scores + page * page_tokens, pitch, queries, padded, block(page),
                       config_.head_size, block(page + 1));
    }
    for (float* own = scores; own != scores + Heads * pitch; own += pitch) {
      std::fill(own + seen, own + pitch, -INFINITY);
      const float most = folded(
          pitch, -INFINITY, [=](int t) { return own[t]; }, greater_of);
#pragma omp simd
      for (int t = 0; t < pitch; ++t) own[t] = bounded_exp(own[t] - most);
      const float scale = 1 / folded(
                                  pitch, 0, [=](int t) { return own[t]; }, std::plus());
#pragma omp simd
      for (int t = 0; t < pitch; ++t) own[t] *= scale;
    }
    for (int page = 0; page < pages; ++page) {
      const Stored *const values = block(pages + page), *const next = block(pages + page + 1);
      for (int first = 0; first < padded; first += Line::size) {
        add_lines<Heads>(results + first, padded, scores + page * page_tokens, pitch,
                         values + first * page_tokens,
                         std::min(page_tokens, seen - page * page_tokens),
                         next + first * page_tokens);
      }
    }
  }

  void activate(const HostLaunch& launch, void* out, const float* gate_and_up,
                const int* narrow) const {
    const int hidden = config_.hidden;
    for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
      const float* const gate = gate_and_up + row * 2 * hidden;
      put(out, row * hidden, hidden, *narrow,
          [=](int i) { return gate[i] / (1 + bounded_exp(-gate[i])) * gate[hidden + i]; });
    });
  }

  void choose(const HostLaunch& launch, int* ids, const float* logits) const {
    constexpr int run = 512;
    const int count = config_.vocabulary;
    for_each(launch, launch.shape.groups.x, [&](std::size_t row) {
      const float *const all = logits + row * count, *best = nullptr;
      float most = -INFINITY;
      for (const float* from = all; from != all + count;) {
        const int size = std::min<std::ptrdiff_t>(run, all + count - from);
        const float found = folded(
            size, most, [=](int i) { return from[i]; }, greater_of);
        if (found > std::exchange(most, found)) best = from;
        from += size;
      }
      ids[row] = best != nullptr ? std::find(best, all + count, most) - all : -1;
    });
  }

  Config config_;
  std::size_t block_, page_;
};

}  // namespace

Kernels host_kernels(const Layout& layout) {
  return layout.type == DataType::bf16  ? HostKernels<Bf16>::make(layout)
         : layout.type == DataType::f16 ? HostKernels<F16>::make(layout)
                                        : HostKernels<float>::make(layout);
}

}  // namespace llama
