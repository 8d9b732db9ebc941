// What the fakes' own tests share.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "fakes/control.h"

namespace fakes_test {

inline constexpr void* null = nullptr;

// Arguments must have the exact types of the vendor's parameters.
struct Library {
  explicit Library(const std::string& path)
      : handle(dlopen((OARLOCK_FAKES_DIR "/" + path).c_str(), RTLD_NOW)) {}

  bool has(const char* name) const { return dlsym(handle, name) != nullptr; }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
    if (function == nullptr) throw std::runtime_error(std::string(name) + " is missing");
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void must(const char* name, Arguments... arguments) const {
    EXPECT_EQ(call(name, arguments...), 0) << name;
  }

  // For a call whose first parameter receives what it makes.
  template <class... Arguments>
  void* make(const char* name, Arguments... arguments) const {
    void* made = nullptr;
    must(name, &made, arguments...);
    return made;
  }

  void* handle;
};

class Fake : public testing::Test {
 protected:
  Fake(const char* vendor, const char* path) : vendor(vendor), library(path) {}
  ~Fake() override {
    EXPECT_STREQ(oarlock_fake_violation_text(vendor), "");
    oarlock_fake_reset(vendor);
  }

  std::string take_violations() const {
    std::string text = oarlock_fake_violation_text(vendor);
    oarlock_fake_reset(vendor);
    return text;
  }

  const char* vendor;
  Library library;
};

using Floats = std::array<float, 4>;
inline constexpr std::size_t bytes = sizeof(Floats), page = 2 << 20, nothing = 0;

// For what is settled when a driver starts.
template <class Body>
void in_a_new_process(Body body) {
  const auto child = [&] {
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

// Polls once more than the fake says "in progress" for no reason.
inline int nccl_status(const Library& nccl, void* communicator) {
  int status = -1;
  for (int i = 0; i < 2; ++i) nccl.must("ncclCommGetAsyncError", communicator, &status);
  return status;
}

class FakeCuda : public Fake {
 protected:
  FakeCuda() : Fake("cuda", "cuda/libcuda.so.1") {
    library.must("cuInit", 0);
    for (const int device : {1, 0}) {
      contexts[device] = library.make("cuDevicePrimaryCtxRetain", device);
      bind(device);
      streams[device] = library.make("cuStreamCreate", 1);
      memory[device] = library.make("cuMemAlloc_v2", bytes);
    }
    host = static_cast<Floats*>(library.make("cuMemHostAlloc", bytes, 0));
  }

  void bind(int device) { library.must("cuCtxSetCurrent", contexts[device]); }

  void upload(int device, const Floats& values) {
    bind(device);
    *host = values;
    library.must("cuMemcpyHtoDAsync_v2", memory[device], host, bytes, streams[device]);
    library.must("cuStreamSynchronize", streams[device]);
  }

  Floats download(int device) {
    bind(device);
    library.must("cuMemcpyDtoHAsync_v2", host, memory[device], bytes, streams[device]);
    library.must("cuStreamSynchronize", streams[device]);
    return *host;
  }

  int clear() { return library.call("cuMemsetD8Async", memory[0], 0, bytes, streams[0]); }

  void* contexts[2] = {};
  void* streams[2] = {};
  void* memory[2] = {};
  Floats* host = nullptr;
};

}  // namespace fakes_test
