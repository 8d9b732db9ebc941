// What is known of x86 cores, and how to ask one about itself.
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>

#include "cpu/topology/machine.hpp"

namespace oarlock::cpu {
namespace {

constexpr Design x86_core(std::string_view name, unsigned l1d, unsigned l1i, unsigned l2) {
  return {name, false, l1d, l1i, l2};
}

constexpr Design sunny_cove = x86_core("sunny-cove", 48, 32, 512);
constexpr Design redwood_cove = x86_core("redwood-cove", 48, 64, 2048);
constexpr Design gracemont = x86_core("gracemont", 32, 64, 2048);
constexpr Design crestmont = x86_core("crestmont", 32, 64, 2048);
constexpr Design darkmont = x86_core("darkmont", 32, 64, 4096);
constexpr Design tremont = x86_core("tremont", 32, 32, 1536);

struct IntelModels {  // of family 6
  std::array<std::uint8_t, 8> models;
  Design design;
  Design efficiency{};  // on a hybrid chip
};

constexpr IntelModels intel_models[] = {
    {{0x0f, 0x16}, x86_core("conroe", 32, 32, 2048)},
    {{0x17, 0x1d}, x86_core("penryn", 32, 32, 3072)},
    {{0x1a, 0x1e, 0x1f, 0x2e}, x86_core("nehalem", 32, 32, 256)},
    {{0x25, 0x2c, 0x2f}, x86_core("westmere", 32, 32, 256)},
    {{0x2a, 0x2d}, x86_core("sandy-bridge", 32, 32, 256)},
    {{0x3a, 0x3e}, x86_core("ivy-bridge", 32, 32, 256)},
    {{0x3c, 0x3f, 0x45, 0x46}, x86_core("haswell", 32, 32, 256)},
    {{0x3d, 0x47, 0x4f, 0x56}, x86_core("broadwell", 32, 32, 256)},
    {{0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}, x86_core("skylake", 32, 32, 256)},
    {{0x55}, x86_core("skylake", 32, 32, 1024)},
    {{0x66}, x86_core("palm-cove", 32, 32, 256)},
    {{0x7d, 0x7e}, sunny_cove},
    {{0x6a, 0x6c}, x86_core("sunny-cove", 48, 32, 1280)},
    {{0x8a}, sunny_cove, tremont},
    {{0xa7}, x86_core("cypress-cove", 48, 32, 512)},
    {{0x8c, 0x8d}, x86_core("willow-cove", 48, 32, 1280)},
    {{0x97, 0x9a}, x86_core("golden-cove", 48, 32, 1280), gracemont},
    {{0x8f}, x86_core("golden-cove", 48, 32, 2048)},
    {{0xb7, 0xba, 0xbf}, x86_core("raptor-cove", 48, 32, 1280), gracemont},
    {{0xcf}, x86_core("raptor-cove", 48, 32, 2048)},
    {{0xaa, 0xac, 0xb5}, redwood_cove, crestmont},
    {{0xad, 0xae}, redwood_cove},
    {{0xbd, 0xc5, 0xc6}, x86_core("lion-cove", 48, 64, 2560), x86_core("skymont", 32, 64, 4096)},
    {{0xcc}, x86_core("cougar-cove", 48, 64, 2560), darkmont},
    {{0x37, 0x4a, 0x4d, 0x5a, 0x5d}, x86_core("silvermont", 24, 32, 1024)},
    {{0x4c, 0x75}, x86_core("airmont", 24, 32, 1024)},
    {{0x5c, 0x5f}, x86_core("goldmont", 24, 32, 1024)},
    {{0x7a}, x86_core("goldmont-plus", 24, 32, 4096)},
    {{0x86, 0x96, 0x9c}, tremont},
    {{0xbe}, gracemont},
    {{0xaf, 0xb6}, crestmont},
    {{0xdd}, darkmont},
    {{0x57, 0x85}, x86_core("knights-landing", 32, 32, 1024)},
};

struct AmdModels {  // the first that matches
  unsigned family, first_model, last_model;
  Design design;
};

constexpr Design piledriver = x86_core("piledriver", 16, 64, 2048);
constexpr Design zen4 = x86_core("zen4", 32, 32, 1024);
constexpr Design zen5 = x86_core("zen5", 48, 32, 1024);

constexpr AmdModels amd_models[] = {
    {0x0f, 0x00, 0xff, x86_core("k8", 64, 64, 512)},
    {0x10, 0x00, 0xff, x86_core("k10", 64, 64, 512)},
    {0x14, 0x00, 0xff, x86_core("bobcat", 32, 32, 512)},
    {0x15, 0x00, 0x01, x86_core("bulldozer", 16, 64, 2048)},
    {0x15, 0x02, 0x1f, piledriver},
    {0x15, 0x30, 0x3f, x86_core("steamroller", 16, 96, 2048)},
    {0x15, 0x60, 0x7f, x86_core("excavator", 32, 96, 1024)},
    {0x16, 0x00, 0x2f, x86_core("jaguar", 32, 32, 2048)},
    {0x16, 0x30, 0x3f, x86_core("puma", 32, 32, 2048)},
    {0x17, 0x00, 0x2f, x86_core("zen", 32, 64, 512)},
    {0x17, 0x30, 0xff, x86_core("zen2", 32, 32, 512)},
    {0x18, 0x00, 0x03, x86_core("dhyana", 32, 64, 512)},
    {0x19, 0x10, 0x1f, zen4},
    {0x19, 0x00, 0x5f, x86_core("zen3", 32, 32, 512)},
    {0x19, 0x60, 0xaf, zen4},
    {0x1a, 0x00, 0x4f, zen5},
    {0x1a, 0x60, 0x7f, zen5},
};

/// The CPUID registers that hold feature bits.
enum Register : std::uint8_t { leaf1_ecx, leaf1_edx, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax };
/// The XCR0 bits of the registers that the system must save for a feature to be usable.
constexpr unsigned saves_ymm = 0x6, saves_zmm = 0xe6, saves_tiles = 0x60000;

struct X86Feature {
  std::string_view name;  // the kernel's too, but for sse3
  Register where;
  unsigned bit;
  unsigned saved = 0;
};

constexpr X86Feature x86_feature_table[] = {
    {"sse2", leaf1_edx, 26},
    {"sse3", leaf1_ecx, 0},
    {"ssse3", leaf1_ecx, 9},
    {"sse4_1", leaf1_ecx, 19},
    {"sse4_2", leaf1_ecx, 20},
    {"popcnt", leaf1_ecx, 23},
    {"aes", leaf1_ecx, 25},
    {"bmi1", leaf7_ebx, 3},
    {"bmi2", leaf7_ebx, 8},
    {"avx", leaf1_ecx, 28, saves_ymm},
    {"f16c", leaf1_ecx, 29, saves_ymm},
    {"fma", leaf1_ecx, 12, saves_ymm},
    {"avx2", leaf7_ebx, 5, saves_ymm},
    {"avx_vnni", leaf7_1_eax, 4, saves_ymm},
    {"avx512f", leaf7_ebx, 16, saves_zmm},
    {"avx512dq", leaf7_ebx, 17, saves_zmm},
    {"avx512cd", leaf7_ebx, 28, saves_zmm},
    {"avx512bw", leaf7_ebx, 30, saves_zmm},
    {"avx512vl", leaf7_ebx, 31, saves_zmm},
    {"avx512vbmi", leaf7_ecx, 1, saves_zmm},
    {"avx512_vnni", leaf7_ecx, 11, saves_zmm},
    {"avx512_bf16", leaf7_1_eax, 5, saves_zmm},
    {"avx512_fp16", leaf7_edx, 23, saves_zmm},
    {"amx_tile", leaf7_edx, 24, saves_tiles},
    {"amx_int8", leaf7_edx, 25, saves_tiles},
    {"amx_bf16", leaf7_edx, 22, saves_tiles},
    {"amx_fp16", leaf7_1_eax, 21, saves_tiles},
};

#if defined(__x86_64__) || defined(__i386__)
struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf ask_cpuid(unsigned number, unsigned sub_leaf = 0) {
  Leaf leaf;
  __cpuid_count(number, sub_leaf, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
  return leaf;
}

/// Intel's leaf 4 and AMD's leaf 0x8000001d have one layout.
std::vector<CacheEntry> ask_caches(unsigned number) {
  std::vector<CacheEntry> entries;
  for (unsigned index = 0; index < 8; ++index) {
    const Leaf cache = ask_cpuid(number, index);
    const unsigned type = cache.eax & 0x1f;
    if (type == 0) break;
    const std::uint64_t ways = (cache.ebx >> 22) + 1;
    const std::uint64_t partitions = (cache.ebx >> 12 & 0x3ff) + 1;
    const std::uint64_t line = (cache.ebx & 0xfff) + 1;
    entries.push_back({cache.eax >> 5 & 7, type == 2, ways * partitions * line * (cache.ecx + 1)});
  }
  return entries;
}
#endif

}  // namespace

Design x86_design(const CpuInfo& info, bool efficiency_core) {
  if (info.vendor == "GenuineIntel" && info.family == 15) return x86_core("netburst", 16, 0, 1024);
  if (info.vendor == "GenuineIntel" && info.family == 6 && info.model != 0) {
    for (const IntelModels& each : intel_models) {
      if (std::count(each.models.begin(), each.models.end(), info.model) == 0) continue;
      return efficiency_core && !each.efficiency.name.empty() ? each.efficiency : each.design;
    }
  }
  if (info.vendor == "AuthenticAMD" || info.vendor == "HygonGenuine") {
    for (const AmdModels& each : amd_models) {
      if (each.family != info.family) continue;
      if (each.first_model <= info.model && info.model <= each.last_model) return each.design;
    }
  }
  return {};
}

Words x86_features(const Words& feature_words) {
  Words features;
  for (const X86Feature& feature : x86_feature_table) {
    if (has_word(feature_words, feature.name) ||
        (feature.name == "sse3" && has_word(feature_words, "pni"))) {
      features.emplace_back(feature.name);
    }
  }
  return features;
}

std::optional<CpuInfo> ask_x86_processor() {
#if defined(__x86_64__) || defined(__i386__)
  const auto letters = [](std::initializer_list<unsigned> registers) {
    return std::string(reinterpret_cast<const char*>(registers.begin()), 4 * registers.size());
  };

  CpuInfo info;
  info.architecture = sizeof(void*) == 8 ? "x86_64" : "x86";
  const Leaf top = ask_cpuid(0);
  info.vendor = letters({top.ebx, top.edx, top.ecx});
  const Leaf one = ask_cpuid(1);
  const unsigned family = one.eax >> 8 & 0xf;
  info.family = family + (family == 0xf ? one.eax >> 20 & 0xff : 0);
  info.model = (one.eax >> 4 & 0xf) | (family >= 6 ? one.eax >> 12 & 0xf0 : 0);

  const unsigned top_extended = ask_cpuid(0x80000000).eax;
  if (top_extended >= 0x80000004) {
    std::string name;
    for (const unsigned number : {0x80000002, 0x80000003, 0x80000004}) {
      const Leaf part = ask_cpuid(number);
      name += letters({part.eax, part.ebx, part.ecx, part.edx});
    }
    info.name = name.substr(0, name.find('\0'));
  }

  unsigned saved = 0;
  if ((one.ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const Leaf seven = top.eax >= 7 ? ask_cpuid(7) : Leaf{};
  const unsigned seven_one = seven.eax >= 1 ? ask_cpuid(7, 1).eax : 0;
  const std::array bits{one.ecx, one.edx, seven.ebx, seven.ecx, seven.edx, seven_one};
  for (const X86Feature& feature : x86_feature_table) {
    if ((bits[feature.where] >> feature.bit & 1) != 0 && (saved & feature.saved) == feature.saved) {
      info.feature_words.emplace_back(feature.name);
    }
  }

  const bool hybrid = (seven.edx >> 15 & 1) != 0;
  if (top_extended >= 0x8000001d && (ask_cpuid(0x80000001).ecx >> 22 & 1) != 0) {
    info.uniform_caches = ask_caches(0x8000001d);
  } else if (info.vendor == "GenuineIntel" && top.eax >= 4 && !hybrid) {
    info.uniform_caches = ask_caches(4);
  }
  return info;
#else
  return std::nullopt;
#endif
}

}  // namespace oarlock::cpu
