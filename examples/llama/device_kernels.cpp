#include <algorithm>
#include <bit>

#include "common/dialects.hpp"
#include "kernels.hpp"

namespace llama {
namespace {

constexpr std::uint64_t most_lanes = 64;  // the threads of a group, where a kernel takes as many

// A block of keys is HEAD_SIZE by PAGE_TOKENS, and one of values is the other way round, so that
// neighbouring lanes read neighbouring elements.
constexpr const char* kernel_source = R"(
#if defined(STORED_f32)
typedef float Stored;
#define LOAD(from) (*(from))
#define STORE(to, value) (*(to) = (value))
#elif defined(STORED_bf16)
typedef unsigned short Stored;
FUNCTION Stored to_bf16(unsigned bits) {
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#define LOAD(from) FLOAT_OF_BITS((unsigned)*(from) << 16)
#define STORE(to, value) (*(to) = to_bf16(BITS_OF_FLOAT(value)))
#else
typedef unsigned short Stored;
#define LOAD(from) LOAD_F16(from)
#define STORE(to, value) STORE_F16(to, value)
#endif

typedef struct { int token, position, table; } Row;
#define HALF (HEAD_SIZE / 2)
#define QKV ((HEADS + 2 * KV_HEADS) * HEAD_SIZE)
#define KEYS(row, position, head) \
  (cache + (size_t)tables[row.table + (position) / PAGE_TOKENS] * PAGE + \
   (size_t)(layer * KV_HEADS + (head)) * 2 * BLOCK)

FUNCTION void put(GLOBAL float* out, int at, float value, int narrow) {
  if (narrow) STORE((GLOBAL Stored*)out + at, value);
  else out[at] = value;
}

FUNCTION float turned(GLOBAL const float* head, GLOBAL const float* turn, int i) {
  return i < HALF ? head[i] * turn[i] - head[i + HALF] * turn[i + HALF]
                  : head[i] * turn[i - HALF] + head[i - HALF] * turn[i];
}

KERNEL embed(GLOBAL float* change, GLOBAL const Row* rows, GLOBAL const Stored* embeddings) {
  EACH(i, WIDTH) change[ROW * WIDTH + i] = LOAD(embeddings + rows[ROW].token * WIDTH + i);
}

KERNEL rms_norm(GLOBAL float* out, GLOBAL float* x, GLOBAL const float* change,
                GLOBAL const float* gain, int first, int narrow) {
  SHARED float parts[MOST_LANES];
  GLOBAL float* row = x + ROW * WIDTH;
  float squares = 0;
  EACH(i, WIDTH) {
    row[i] = change[ROW * WIDTH + i] + (first ? 0 : row[i]);
    squares += row[i] * row[i];
  }
  const float scale = 1 / sqrt(across_lanes(parts, squares, 0) / WIDTH + FLOAT_OF_BITS(EPSILON));
  EACH(i, WIDTH) put(out, ROW * WIDTH + i, row[i] * scale * gain[i], narrow);
}

KERNEL remember(GLOBAL Stored* cache, GLOBAL const float* qkv, GLOBAL const Row* rows,
                GLOBAL const int* tables, GLOBAL const float* turns, int layer) {
  const Row row = rows[ROW];
  const int slot = row.position % PAGE_TOKENS;
  EACH(at, KV_HEADS * HEAD_SIZE) {
    const int head = at / HEAD_SIZE, i = at % HEAD_SIZE;
    GLOBAL const float* key = qkv + ROW * QKV + (HEADS + head) * HEAD_SIZE;
    GLOBAL Stored* keys = KEYS(row, row.position, head);
    STORE(keys + i * PAGE_TOKENS + slot, turned(key, turns + ROW * HEAD_SIZE, i));
    STORE(keys + BLOCK + slot * HEAD_SIZE + i, key[KV_HEADS * HEAD_SIZE + i]);
  }
}

// Takes a position for each lane at a time, and scales down what it has when a greater score comes.
KERNEL attend(GLOBAL float* out, GLOBAL const Stored* cache, GLOBAL const float* qkv,
              GLOBAL const Row* rows, GLOBAL const int* tables, GLOBAL const float* turns,
              int layer, int narrow) {
  SHARED float parts[MOST_LANES], weights[MOST_LANES], query[HEAD_SIZE], result[HEAD_SIZE];
  const Row row = rows[ROW];
  const int head = HEAD / (HEADS / KV_HEADS), seen = row.position + 1;
  EACH(i, HEAD_SIZE) {
    query[i] = turned(qkv + ROW * QKV + HEAD * HEAD_SIZE, turns + ROW * HEAD_SIZE, i) /
               sqrt((float)HEAD_SIZE);
    result[i] = 0;
  }
  BARRIER;
  float most = -3e38f, total = 0;
  for (int first = 0; first < seen; first += LANES) {
    const int count = min(LANES, seen - first), mine = first + min(LANE, count - 1);
    GLOBAL const Stored* key = KEYS(row, mine, head) + mine % PAGE_TOKENS;
    float score = 0;
    for (int i = 0; i < HEAD_SIZE; ++i) score += query[i] * LOAD(key + i * PAGE_TOKENS);
    const float greatest = fmax(most, across_lanes(parts, score, 1)), kept = exp(most - greatest);
    most = greatest;
    weights[LANE] = LANE < count ? exp(score - most) : 0;
    total = total * kept + across_lanes(parts, weights[LANE], 0);
    EACH(i, HEAD_SIZE) {
      float sum = result[i] * kept;
      for (int t = first; t < first + count; ++t) {
        sum += weights[t - first] *
               LOAD(KEYS(row, t, head) + BLOCK + t % PAGE_TOKENS * HEAD_SIZE + i);
      }
      result[i] = sum;
    }
    BARRIER;
  }
  EACH(i, HEAD_SIZE) put(out, (ROW * HEADS + HEAD) * HEAD_SIZE + i, result[i] / total, narrow);
}

KERNEL activate(GLOBAL float* out, GLOBAL const float* gate_and_up, int narrow) {
  GLOBAL const float* gate = gate_and_up + ROW * 2 * HIDDEN;
  EACH(i, HIDDEN) put(out, ROW * HIDDEN + i, gate[i] / (1 + exp(-gate[i])) * gate[HIDDEN + i], narrow);
}

KERNEL choose(GLOBAL int* ids, GLOBAL const float* logits) {
  SHARED float parts[MOST_LANES];
  SHARED int firsts[MOST_LANES];
  GLOBAL const float* row = logits + (size_t)ROW * VOCABULARY;
  float most = -3e38f;
  int first = VOCABULARY;
  EACH(i, VOCABULARY) if (row[i] > most) most = row[first = i];
  const float greatest = across_lanes(parts, most, 1);
  firsts[LANE] = most == greatest ? first : VOCABULARY;
  BARRIER;
  if (LANE == 0) {
    first = VOCABULARY;
    for (int lane = 0; lane < LANES; ++lane) first = min(first, firsts[lane]);
    ids[ROW] = first < VOCABULARY ? first : -1;
  }
}
)";

}  // namespace

Kernels device_kernels(oarlock::Device device, const Layout& layout) {
  const Config& config = layout.config;
  oarlock::ProgramOptions options{{"-DSTORED_" + std::string(to_string(layout.type))}};
  const auto define = [&](const std::string& name, std::uint64_t value) {
    options.flags.push_back("-D" + name + '=' + std::to_string(value));
  };
  define("MOST_LANES", most_lanes);
  define("WIDTH", config.width);
  define("HIDDEN", config.hidden);
  define("HEADS", config.heads);
  define("KV_HEADS", config.kv_heads);
  define("HEAD_SIZE", config.head_size);
  define("VOCABULARY", config.vocabulary);
  define("EPSILON", std::bit_cast<std::uint32_t>(config.epsilon));
  define("PAGE_TOKENS", page_tokens);
  define("BLOCK", layout.block());
  define("PAGE", layout.page());
  const auto program =
      oarlock::Program::compile(device, dialect_of(device) + kernel_source, options);

  std::uint64_t lanes = most_lanes;
  const auto kernel = [&](const char* name) {
    oarlock::Kernel found = program.kernel(name);
    lanes = std::min(lanes, found.max_group_size());
    return found;
  };
  return {kernel("embed"),
          kernel("rms_norm"),
          kernel("remember"),
          kernel("attend"),
          kernel("activate"),
          kernel("choose"),
          lanes};
}

}  // namespace llama
