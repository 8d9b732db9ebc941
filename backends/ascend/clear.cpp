#include "ascend/clear.hpp"

#include <atomic>
#include <memory>

#include "base/log.hpp"
#include "base/sizes.hpp"

namespace oarlock::backend::ascend {
namespace {

constexpr std::size_t least_bytes = base::mib;
// A core writes whole blocks of 32 bytes, so the kernel gets no ragged end.
constexpr std::size_t block_bytes = 64;

struct Zeroing {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_ZERO_FUNCTIONS)
};

const Zeroing& zeroing() {
  static const Zeroing functions = [] {
    try {
      descriptors();
      Zeroing found;
      found.bind(open_aclnn({"libopapi_math.so", "libopapi.so"}));
      return found;
    } catch (const Error& error) {
      base::log(LogLevel::debug, "ascend: {}", error.what());
      return Zeroing();
    }
  }();
  return functions;
}

std::atomic<bool> kernel_is_missing{false};

Descriptor make_byte_tensor(std::span<std::byte> range) {
  const auto size = static_cast<std::int64_t>(range.size());
  const std::int64_t stride = 1;
  return owning(descriptors().aclCreateTensor(&size, 1, uint8_type, &stride, 0, plain_format, &size,
                                              1, range.data()),
                "aclCreateTensor", descriptors().aclDestroyTensor);
}

}  // namespace

bool can_zero_tensors() { return bool(zeroing().aclnnInplaceZero); }

void zero_tensor(const OarlockWork* work, const Descriptor& tensor) {
  run_operator(work, zeroing().aclnnInplaceZeroGetWorkspaceSize, zeroing().aclnnInplaceZero,
               tensor.get());
}

std::span<std::byte> clear_on_device(const OarlockWork* work, std::span<std::byte> range) {
  if (range.size() < least_bytes || kernel_is_missing || !can_zero_tensors()) return range.first(0);
  void* start = range.data();
  std::size_t bytes = range.size();
  std::align(block_bytes, block_bytes, start, bytes);
  const std::span blocks(static_cast<std::byte*>(start), bytes - bytes % block_bytes);
  try {
    zero_tensor(work, make_byte_tensor(blocks));
    return blocks;
  } catch (const Reported& workspace) {
    if (workspace.status != OARLOCK_ERROR_OUT_OF_MEMORY) throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device_lost) throw;
    if (error.code() == ErrorCode::unsupported) kernel_is_missing = true;
    base::log(LogLevel::info, "ascend: clearing memory from the host: {}", error.what());
  }
  return range.first(0);
}

}  // namespace oarlock::backend::ascend
