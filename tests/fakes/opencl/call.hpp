// One call on its way to the real ICD loader.
//
// Every parameter of OpenCL's is an integer or a pointer, so one signature forwards them all: the
// words beyond a function's own are passed on and never read.
#pragma once

#include <dlfcn.h>

#include <cstring>

#include "fakes/engine/machine.hpp"

namespace fake::opencl {

using Word = std::uintptr_t;
constexpr int word_count = 14;
using Words = Word[word_count];
#define FAKE_CL_WORDS(type)                                                                       \
  type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l, \
      type m, type n

template <class T>
T* as(Word word) {
  return reinterpret_cast<T*>(word);
}
inline int as_int(Word word) { return static_cast<int>(word); }

inline void* real_function(const char* name) {
  static void* const loader = dlopen(FAKE_REAL_OPENCL, RTLD_NOW | RTLD_LOCAL);
  return loader != nullptr ? dlsym(loader, name) : nullptr;
}

struct Call {
  const char* name;
  void* function;
  Words words;

  /// Makes the call as the driver that the settings name would; see drivers.cpp.
  Word forward() const;

  Word forward_unchanged() const {
    if (function == nullptr) decline(codes().unsupported);
    Word result = 0;
    const Word* w = words;
    unlocked([&] {
      result = reinterpret_cast<Word (*)(FAKE_CL_WORDS(Word))>(function)(
          w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13]);
    });
    return result;
  }

  bool succeeds() const {
    const int status = as_int(forward());
    answer(status);
    return status == 0;
  }

  /// Answers a query about a platform or a device.
  Word give(const void* value, std::size_t bytes) const {
    if (words[3] != 0) {
      require(words[2] >= bytes, "the answer must fit");
      std::memcpy(as<void>(words[3]), value, bytes);
    }
    if (words[4] != 0) *as<std::size_t>(words[4]) = bytes;
    return 0;
  }
  Word give_text(const std::string& text) const { return give(text.c_str(), text.size() + 1); }
};

}  // namespace fake::opencl
