// gemm on two threads of cpu, with its synchronize.
#include <memory>

#include <oarlock/oarlock.hpp>

#include "turns.hpp"

namespace oarlock::bench {
namespace {

Run prepare(const Case& work) {
  static const Stream stream(Device("cpu"), {.threads = cpu::ThreadPool({.threads = 2})});
  const auto filled = [&](std::size_t bytes) {
    auto buffer = std::make_shared<Buffer>(stream.allocate(bytes));
    stream.synchronize();
    work.fill(buffer->data<std::byte>(), bytes);
    return buffer;
  };
  const DataType input = work.type == "f32"    ? DataType::f32
                         : work.type == "bf16" ? DataType::bf16
                         : work.type == "f16"  ? DataType::f16
                                               : DataType::i8;
  const DataType output = input == DataType::i8 ? DataType::i32 : input;
  return [=, a = filled(work.a_bytes()), b = filled(work.b_bytes()), c = filled(work.c_bytes())] {
    const bool flip = work.transposed != 0;
    gemm(stream, {*c, work.m, work.n, output, 0, false, work.batch},
         {*a, work.m, work.k, input, 0, false, work.batch},
         {*b, flip ? work.n : work.k, flip ? work.k : work.n, input, 0, flip, work.batch});
    stream.synchronize();
  };
}

}  // namespace
}  // namespace oarlock::bench

int main() { return oarlock::bench::take_turns(oarlock::bench::prepare); }
