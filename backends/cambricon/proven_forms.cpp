#include "cambricon/proven_forms.hpp"

#include <array>

#include "base/log.hpp"
#include "cambricon/libraries.hpp"
#include "cambricon/product.hpp"
#include "cambricon/runtime.hpp"

namespace oarlock::backend::cambricon {
namespace {

/// Whether `count` products of 2 by 2 come out exactly. They need both transposes and more
/// precision than TF32 has, so they fail if an attribute has another number in this release.
bool multiplies_correctly(Mlu& mlu, void* handle, void* queue, int count, int stride, float beta) {
  constexpr int slot = 64;  // floats from one side to the next
  constexpr float fine = 1.0F / 4096, alpha = 2;
  constexpr float values[3][4] = {{1 + fine, 2, 3, 4}, {1, 0, 2, 1}, {10, 20, 30, 40}};
  constexpr float product[] = {1 + fine, 5 + 2 * fine, 2, 8};
  const auto at = [&](int side, int i) { return side * slot + i / 2 * stride + i % 2; };
  std::array<float, 3 * slot> data{};
  const Scratch scratch(mlu, sizeof(data));
  OarlockMemory memory[3];
  OarlockBackendMatrix sides[3];
  for (int side = 0; side < 3; ++side) {
    for (int i = 0; i < 4 * count; ++i) data[at(side, i)] = values[side][i % 4];
    memory[side] = {sizeof(OarlockMemory), &mlu, scratch.address(), side * slot * sizeof(float),
                    nullptr};
    sides[side] = {sizeof(OarlockBackendMatrix), &memory[side], OARLOCK_F32, side < 2, stride};
  }
  mlu.write(scratch.address(), 0, data.data(), sizeof(data));

  const OarlockBackendGemm first{sizeof first, &sides[2], &sides[0], &sides[1], 2, 2, 2,
                                 alpha,        beta,      0};
  const OarlockBackendGemmBatch all{sizeof all, &first, count, 2 * stride, 2 * stride, 2 * stride};
  const Product call(handle, count == 1 ? StoredGemm(first) : StoredGemm(all));
  const Scratch workspace(mlu, call.workspace_bytes());
  call.launch(workspace.address());
  must(cnrt().cnrtQueueSync, queue);

  mlu.read(scratch.address(), 0, data.data(), sizeof(data));
  for (int i = 0; i < 4 * count; ++i) {
    if (data[at(2, i)] != alpha * product[i % 4] + beta * values[2][i % 4]) return false;
  }
  return true;
}

ProvenForms prove(Mlu& mlu) {
  const Bound bound(&mlu);
  const HandleLibrary& library = handle_library("cnnl");
  const Owned queue(mlu.create_queue(OARLOCK_PRIORITY_NORMAL), cnrt().cnrtQueueDestroy.function);
  const Owned handle = make_owned(library.create, library.destroy);
  library_must(library.set_queue, handle.get(), queue.get());
  if (!multiplies_correctly(mlu, handle.get(), queue.get(), 1, 2, 0.5F)) return {};

  const auto batch_works = [&](const char* form, int stride, float beta) {
    constexpr int invalid_argument = 3;
    try {
      if (multiplies_correctly(mlu, handle.get(), queue.get(), 2, stride, beta)) return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported && error.vendor_code() != invalid_argument) throw;
    }
    base::log(LogLevel::warning,
              "cambricon: {} did not give a known {} product, so gemm takes a slower way for "
              "those; report this",
              library.file.path(), form);
    return false;
  };
  return {.dense = true,
          .dense_batch = batch_works("batched", 2, 0.5F),
          .strided = batch_works("strided", 4, 0)};
}

}  // namespace

const ProvenForms& proven_forms(Mlu& mlu) {
  static const ProvenForms forms = prove(mlu);
  return forms;
}

}  // namespace oarlock::backend::cambricon
