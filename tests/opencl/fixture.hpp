#pragma once

#include <CL/cl.h>
#include <gmock/gmock.h>

#include <oarlock/oarlock.hpp>

#include "fakes/control.h"
#include "support/fails_with.hpp"
#include "support/fresh_process.hpp"
#include "support/values.hpp"

namespace oarlock::test {

using namespace ::testing;

inline std::int64_t calls(const char* function) { return oarlock_fake_calls("opencl", function); }

/// PoCL through the strict layer. After each test nothing may be left, and no rule broken.
class OpenCl : public Test {
 protected:
  void TearDown() override {
    shutdown();
    EXPECT_EQ(oarlock_fake_live("opencl", nullptr), 0);
    EXPECT_STREQ(oarlock_fake_violation_text("opencl"), "");
  }

  [[nodiscard]] Program program() const {
    return Program::compile(device, R"(
      kernel void add(global int* values, int amount) { values[get_global_id(0)] += amount; }
      kernel void reverse(global int* values, local int* held) {
        held[get_local_id(0)] = values[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        values[get_global_id(0)] = held[get_local_size(0) - 1 - get_local_id(0)];
      }
      kernel __attribute__((reqd_work_group_size(2, 1, 1))) void place(global int* out) {
        out[(get_global_id(2) * 2 + get_global_id(1)) * 2 + get_global_id(0)] = get_group_id(2);
      }
      kernel void sample(sampler_t sampler) {})");
  }

  const Device device{"opencl:0"};
};

}  // namespace oarlock::test
