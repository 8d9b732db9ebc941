#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>

#include "sophgo/device.hpp"

// Kernel modules, which are built ahead of time with Sophgo's toolchain.
namespace oarlock::backend::sophgo {

struct Module {
  std::string image;
  void* native = nullptr;
  std::mutex mutex;
  std::map<std::string, int> functions;  ///< A kernel is the address of its id.
};

void load_program(Tpu* tpu, const void* binary, std::size_t bytes, void** program);
void destroy_program(Tpu* tpu, Module* module);
void program_binary(Tpu* tpu, Module* module, const void** binary, std::size_t* bytes);
void find_kernel(Tpu* tpu, Module* module, const char* name, void** kernel);
inline void max_group_size(Tpu*, void* /*kernel*/, std::uint64_t* threads) { *threads = 1; }
void check_launch(Tpu* tpu, const OarlockBackendLaunch* launch);
void run_launch(Tpu* tpu, const OarlockWork* work, const OarlockBackendLaunch* launch);

}  // namespace oarlock::backend::sophgo
