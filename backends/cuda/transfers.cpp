#include "cuda/transfers.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "cuda/entries.hpp"
#include "cuda/memory.hpp"

namespace oarlock::backend::cuda {
namespace {

const Device& owner_of(const OarlockMemory& memory) {
  return *static_cast<const Device*>(memory.device);
}

template <class Add>
void add_with_peer(CUstream stream, Add add) {
  try {
    add();
  } catch (const Error& error) {
    // The fault may be the peer's alone. This device's work then goes on, and needs its memory.
    if (error.code() != ErrorCode::device_lost ||
        driver.cuStreamSynchronize.unchecked(stream) != CUDA_SUCCESS) {
      throw;
    }
    throw Error(ErrorCode::vendor, std::string("the peer device is lost: ") + error.what(),
                error.vendor_code());
  }
}

void add_row(const Device& device, CUstream stream, const OarlockCopy& copy, std::uint64_t row) {
  const OarlockMemory &destination = *copy.destination, &source = *copy.source;
  const CUdeviceptr to = address_of(destination) + row * copy.destination_pitch;
  const CUdeviceptr from = address_of(source) + row * copy.source_pitch;
  if (source.host != nullptr) {
    driver.cuMemcpyHtoDAsync(to, to_pointer(from), copy.row_bytes, stream);
  } else if (destination.host != nullptr) {
    driver.cuMemcpyDtoHAsync(to_pointer(to), from, copy.row_bytes, stream);
  } else if (destination.device == &device && source.device == &device) {
    driver.cuMemcpyDtoDAsync(to, from, copy.row_bytes, stream);
  } else {
    add_with_peer(stream, [&] {
      driver.cuMemcpyPeerAsync(to, owner_of(destination).context, from, owner_of(source).context,
                               copy.row_bytes, stream);
    });
  }
}

StridedSide strided_side(const OarlockMemory& memory, std::uint64_t pitch) {
  StridedSide side{};
  side.memory_type = memory.host != nullptr ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  side.host = memory.host;
  side.device = memory.host != nullptr ? 0 : address_of(memory);
  side.pitch = pitch;
  return side;
}

bool reaches(const Device& device, const OarlockMemory& memory) {
  return memory.host != nullptr || memory.device == &device ||
         owner_of(memory).virtual_memory.is_shared_with(device.handle);
}

/// With ordinary host memory, an asynchronous copy blocks.
bool would_block(const Device& device, const OarlockMemory& memory, std::uint64_t bytes) {
  if (memory.host == nullptr || memory.device != nullptr) return false;
  const ContextScope scope(device);
  return !is_pinned(memory, bytes);
}

bool copy_memory(Device* device, const OarlockWork* work, const OarlockCopy* copy) {
  const OarlockMemory &destination = *copy->destination, &source = *copy->source;
  // A peer copy's failure is judged by waiting for the stream, which a capture forbids.
  const bool peers =
      destination.host == nullptr && source.host == nullptr && destination.device != source.device;
  if (peers && work->queue != nullptr && static_cast<const Queue*>(work->queue)->captured) {
    return false;
  }
  // The driver's peer copy finds its own way between any two devices, but only for one row.
  const bool plain_peer_copy =
      copy->rows == 1 && destination.host == nullptr && source.host == nullptr;
  if (!plain_peer_copy && !(reaches(*device, destination) && reaches(*device, source)))
    return false;
  const auto extent = [&](std::uint64_t pitch) {
    return (copy->rows - 1) * pitch + copy->row_bytes;
  };
  if (work->queue != nullptr &&
      (would_block(*device, destination, extent(copy->destination_pitch)) ||
       would_block(*device, source, extent(copy->source_pitch)))) {
    return false;
  }
  issue(*device, work->queue, [&](CUstream stream) { add_copy(*device, stream, *copy); });
  return true;
}

/// The driver refuses a batch on the legacy stream, and leaves one out of a captured graph.
bool takes_batches(const Device& device, CUstream stream) {
  if (stream == nullptr || to_address(stream) == legacy_stream) return false;
  const ContextScope scope(device);
  int capture = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.cuStreamIsCapturing(stream, &capture);
  return capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

bool copy_pieces(Device* device, const OarlockWork* work, const OarlockCopyPieces* copy) {
  const OarlockMemory &destination = *copy->destination, &source = *copy->source;
  if (!driver.cuMemcpyBatchAsync || !reaches(*device, destination) || !reaches(*device, source)) {
    return false;
  }
  if (work->queue != nullptr &&
      (!takes_batches(*device, static_cast<const Queue*>(work->queue)->stream) ||
       would_block(*device, destination, copy->destination_bytes) ||
       would_block(*device, source, copy->source_bytes))) {
    return false;
  }
  std::vector<CUdeviceptr> to(copy->count), from(copy->count);
  std::vector<std::size_t> sizes(copy->count);
  for (std::size_t index = 0; index < copy->count; ++index) {
    to[index] = address_of(destination) + copy->pieces[index].destination;
    from[index] = address_of(source) + copy->pieces[index].source;
    sizes[index] = copy->pieces[index].bytes;
  }
  const bool peers =
      destination.host == nullptr && source.host == nullptr && destination.device != source.device;
  issue(*device, work->queue, [&](CUstream stream) {
    const auto add = [&] {
      CopyAttributes attributes{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, {}, {}, 0};
      std::size_t first_copy = 0, failed_copy = 0;
      driver.cuMemcpyBatchAsync(to.data(), from.data(), sizes.data(), copy->count, &attributes,
                                &first_copy, 1, &failed_copy, stream);
    };
    peers ? add_with_peer(stream, add) : add();
  });
  return true;
}

// These go through a stream, because the driver's blocking upload may return before it arrives.
void write_memory(Device* device, void* allocation, std::uint64_t offset, const void* source,
                  std::uint64_t bytes) {
  issue(*device, nullptr, [&](CUstream stream) {
    driver.cuMemcpyHtoDAsync(to_address(allocation) + offset, source, bytes, stream);
  });
}

void read_memory(Device* device, void* allocation, std::uint64_t offset, void* destination,
                 std::uint64_t bytes) {
  issue(*device, nullptr, [&](CUstream stream) {
    driver.cuMemcpyDtoHAsync(destination, to_address(allocation) + offset, bytes, stream);
  });
}

template <class Word>
Word word_at(const unsigned char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// The driver fills only with aligned words of up to four bytes. For anything else, strided fills
/// write the start, one lane of the pattern at a time, and copies then double it.
void add_fill_by_doubling(CUstream stream, CUdeviceptr start, std::uint64_t bytes,
                          const unsigned char* pattern, std::uint32_t period) {
  constexpr std::uint64_t seed_bytes = 64 << 10;
  std::uint64_t filled = std::min(bytes, seed_bytes);
  const bool words = start % 4 == 0 && period % 4 == 0;
  for (std::uint32_t lane = 0; lane < period; lane += words ? 4 : 1) {
    if (words) {
      driver.cuMemsetD2D32Async(start + lane, period, word_at<unsigned>(pattern + lane), 1,
                                filled / period, stream);
    } else {
      driver.cuMemsetD2D8Async(start + lane, period, pattern[lane], 1, filled / period, stream);
    }
  }
  for (; filled < bytes; filled *= 2) {
    driver.cuMemcpyDtoDAsync(start + filled, start, std::min(filled, bytes - filled), stream);
  }
}

void fill_memory(Device* device, const OarlockWork* work, const OarlockMemory* destination,
                 std::uint64_t bytes, const unsigned char* pattern, std::uint32_t pattern_bytes) {
  const std::uint32_t period = period_of(pattern, pattern_bytes);
  const CUdeviceptr start = address_of(*destination);
  issue(*device, work->queue, [&](CUstream stream) {
    if (period == 8 || start % period != 0) {
      add_fill_by_doubling(stream, start, bytes, pattern, period);
    } else if (period == 4) {
      driver.cuMemsetD32Async(start, word_at<unsigned>(pattern), bytes / 4, stream);
    } else if (period == 2) {
      driver.cuMemsetD16Async(start, word_at<unsigned short>(pattern), bytes / 2, stream);
    } else {
      driver.cuMemsetD8Async(start, pattern[0], bytes, stream);
    }
  });
}

}  // namespace

void add_copy(const Device& device, CUstream stream, const OarlockCopy& copy) {
  if (copy.rows > 1 && std::max(copy.destination_pitch, copy.source_pitch) <= device.max_pitch) {
    const StridedCopy strided{strided_side(*copy.source, copy.source_pitch),
                              strided_side(*copy.destination, copy.destination_pitch),
                              copy.row_bytes, copy.rows};
    // Within a device, the driver is allowed to refuse a pitch that it did not choose.
    const int status = driver.cuMemcpy2DAsync.unchecked(&strided, stream);
    if (status != CUDA_ERROR_INVALID_VALUE) return driver.cuMemcpy2DAsync.check(status);
  }
  for (std::uint64_t row = 0; row < copy.rows; ++row) add_row(device, stream, copy, row);
}

void add_transfers(OarlockBackend& table) {
  table.write = entry<&write_memory>;
  table.read = entry<&read_memory>;
  table.copy = entry<&copy_memory>;
  table.copy_pieces = entry<&copy_pieces>;
  table.fill = entry<&fill_memory>;
}

}  // namespace oarlock::backend::cuda
