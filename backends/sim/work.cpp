// A device's entries for copies, fills, gemm and library handles.
#include <algorithm>
#include <cstring>
#include <span>
#include <tuple>
#include <vector>

#include "base/float_mode.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "device.hpp"
#include "multiply.hpp"

namespace oarlock::backend::sim {
namespace {

void repeat_pattern(std::byte* destination, std::uint64_t bytes, const void* pattern,
                    std::uint64_t pattern_bytes) {
  constexpr std::uint64_t longest_copy = 16 * base::kib;  // its source stays in cache
  std::memcpy(destination, pattern, pattern_bytes);
  for (std::uint64_t filled = pattern_bytes; filled < bytes;) {
    const std::uint64_t more = std::min({filled, bytes - filled, longest_copy});
    std::memcpy(destination + filled, destination, more);
    filled += more;
  }
}

void require_known_library(const char* library) {
  if (std::string_view(library) != "sim") {
    base::fail(ErrorCode::not_found, "there is no library {}; the simulator has only \"sim\"",
               base::quoted(library));
  }
}

Feature feature_for(DataType input) {
  switch (input) {
    case DataType::f64:
      return Feature::fp64;
    case DataType::f16:
      return Feature::fp16;
    case DataType::bf16:
      return Feature::bf16;
    case DataType::i8:
      return Feature::int8;
    default:
      return Feature::gemm;
  }
}

}  // namespace

void Device::run(const OarlockWork& work, Recipe recipe) {
  Function<void()> body = recipe();
  if (work.queue == nullptr) return body();
  const std::shared_ptr<Queue> queue = queues_.get(work.queue);
  if (Capture* capture = queue->capture) {
    capture->branches[capture->branch_of(*queue)].nodes.push_back({std::move(recipe)});
  } else {
    scheduler::add(queue, {std::move(body)});
  }
}

bool Device::can_copy(const OarlockWork& work, const OarlockMemory& destination,
                      const OarlockMemory& source) const {
  const auto takes = [&](const OarlockMemory& side) {
    if (side.host != nullptr) return side.device != nullptr || work.queue == nullptr;
    return static_cast<Device*>(side.device)->has(Feature::async_copy);
  };
  return has(Feature::async_copy) && takes(destination) && takes(source);
}

bool Device::copy_pieces(const OarlockWork* work, const OarlockCopyPieces* copy) {
  if (!can_copy(*work, *copy->destination, *copy->source)) return false;
  driver_call("copy_pieces");
  // One by one, since what lies between them need not be mapped.
  const auto claim_piece = [](OarlockMemory memory, std::uint64_t offset, std::uint64_t bytes) {
    memory.offset += offset;
    if (memory.host != nullptr) memory.host = static_cast<std::byte*>(memory.host) + offset;
    return claim(memory, bytes);
  };
  run(*work, [claim_piece, destination = *copy->destination, source = *copy->source,
              given = std::vector(copy->pieces, copy->pieces + copy->count)] {
    std::vector<std::tuple<Claim, Claim, std::uint64_t>> pieces;
    pieces.reserve(given.size());
    for (const auto& [to, from, bytes] : given) {
      pieces.emplace_back(claim_piece(destination, to, bytes), claim_piece(source, from, bytes),
                          bytes);
    }
    return [pieces = std::move(pieces)] {
      for (const auto& [to, from, bytes] : pieces) std::memcpy(to.data(), from.data(), bytes);
    };
  });
  return true;
}

bool Device::copy(const OarlockWork* work, const OarlockCopy* copy) {
  if (!can_copy(*work, *copy->destination, *copy->source)) return false;
  driver_call("copy");
  run(*work, [shape = *copy, destination = *copy->destination, source = *copy->source] {
    const auto span = [&](std::uint64_t pitch) {
      return (shape.rows - 1) * pitch + shape.row_bytes;
    };
    return [shape, to = claim(destination, span(shape.destination_pitch)),
            from = claim(source, span(shape.source_pitch))] {
      for (std::uint64_t row = 0; row < shape.rows; ++row) {
        std::memcpy(to.data() + row * shape.destination_pitch,
                    from.data() + row * shape.source_pitch, shape.row_bytes);
      }
    };
  });
  return true;
}

bool Device::fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
                  const void* pattern, std::uint32_t pattern_bytes) {
  if (!has(Feature::fill)) return false;
  driver_call("fill");
  std::uint64_t value = 0;
  if (pattern_bytes == 0 || sizeof value % pattern_bytes != 0 || bytes % pattern_bytes != 0 ||
      bytes == 0) {
    base::fail(ErrorCode::invalid_argument, "a pattern of {} bytes cannot fill {}", pattern_bytes,
               bytes);
  }
  std::memcpy(&value, pattern, pattern_bytes);
  run(*work, [=, this, memory = *destination] {
    return [=, to = claim(memory.allocation, memory.offset, bytes)] {
      repeat_pattern(to.data(), bytes, &value, pattern_bytes);
    };
  });
  return true;
}

bool Device::describe_gemm(ProductTypes types, OarlockBackendGemmInfo* info) const {
  info->provider = "the simulator";
  return types.host_multiplies() && has(feature_for(types.a)) && has(feature_for(types.b));
}

void Device::check_gemm(const OarlockBackendGemm* gemm) const {
  require(Feature::gemm);
  const ProductTypes types = product_types(gemm->c->type, gemm->a->type, gemm->b->type);
  types.require_host_multiplies();
  require(feature_for(types.a));
  require(feature_for(types.b));
}

Claim Device::claim_matrix(const OarlockBackendMatrix& matrix, std::int64_t rows,
                           std::int64_t columns) {
  const OarlockMemory& memory = *matrix.memory;
  if (const auto* owner = static_cast<Device*>(memory.device);
      memory.host == nullptr && owner != this) {
    const std::lock_guard lock(mutex_);
    if (!peers_.contains(owner)) {
      base::fail(ErrorCode::invalid_argument, "gemm names memory of sim:{}, which is not a peer",
                 owner->index_);
    }
  }
  if (matrix.transpose != 0) std::swap(rows, columns);
  const auto element_bytes = size_of(static_cast<DataType>(matrix.type));
  const std::uint64_t extent = ((rows - 1) * matrix.row_stride + columns) * element_bytes;
  if (memory.host != nullptr || (matrix.row_stride - columns) * element_bytes < page_bytes) {
    return claim(memory, extent);
  }
  // The pages between its rows need not be mapped.
  void* start = nullptr;
  static_cast<Device*>(memory.device)
      ->task_address(memory.allocation, memory.offset, extent, &start);
  return claim(memory, columns * element_bytes);
}

void Device::gemm(const OarlockWork* work, const OarlockBackendGemm* gemm) {
  driver_call("gemm");
  check_gemm(gemm);
  run(*work,
      [this, request = *gemm, mode = base::FloatMode::current(),
       matrices = std::array{*gemm->c, *gemm->a, *gemm->b},
       memories = std::array{*gemm->c->memory, *gemm->a->memory, *gemm->b->memory}]() mutable {
        for (std::size_t side = 0; side < matrices.size(); ++side)
          matrices[side].memory = &memories[side];
        request.c = &matrices[0];
        request.a = &matrices[1];
        request.b = &matrices[2];
        Claim c = claim_matrix(*request.c, request.m, request.n);
        Claim a = claim_matrix(*request.a, request.m, request.k);
        Claim b = claim_matrix(*request.b, request.k, request.n);
        const HostProduct product = host_product(request, c.data(), a.data(), b.data());
        return [product, mode, c = std::move(c), a = std::move(a), b = std::move(b)] {
          const base::FloatModeScope callers(mode);
          multiply(product);
        };
      });
}

void Device::create_handle(void* queue, const char* library, void** handle) {
  require_known_library(library);
  driver_call("create_handle");
  const auto made = std::make_shared<LibraryHandle>();
  made->native_stream = queue != nullptr ? native_queue(queue) : nullptr;
  *handle = handles_.add(made, made.get());
}

void Device::destroy_handle(const char*, void* handle) { handles_.remove(handle); }

void Device::prepare_handle(const OarlockWork* work, void* queue, const char* library, void* handle,
                            std::int32_t lent) {
  require_known_library(library);
  driver_call("prepare_handle");
  // A program cannot make a handle of this library, so a test may lend any pointer.
  if (lent != 0 && !handles_.find([&](const auto& own) { return own.get() == handle; })) return;
  const std::shared_ptr<LibraryHandle> prepared = handles_.get(handle);
  OarlockMemory workspace{};
  workspace.struct_size = sizeof workspace;
  pass_on(work->workspace(work, library_workspace_bytes, &workspace));
  prepared->workspace = claim(workspace, library_workspace_bytes).data();
  if (lent != 0) prepared->native_stream = queue != nullptr ? native_queue(queue) : nullptr;
  ++prepared->operations;
}

}  // namespace oarlock::backend::sim
