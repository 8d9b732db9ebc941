#include <algorithm>
#include <optional>

#include "ops/collectives/local.hpp"
#include "ops/collectives/reduce.hpp"
#include "ops/transfer.hpp"

namespace oarlock::detail::collectives {
namespace {

// Host memory is used where it is. Device memory passes through a piece of staging each.
void reduce_anywhere(Work& work, std::span<const Location> outputs,
                     std::span<const Location> inputs, std::uint64_t bytes, const Call& call) {
  constexpr std::uint64_t block = 256 * base::kib;
  if (bytes == 0) return;
  const auto on_host = [](Location location) { return location.on_host(); };
  const bool stages_output = !std::ranges::all_of(outputs, on_host);
  const bool stages = stages_output || !std::ranges::all_of(inputs, on_host);
  const std::uint64_t piece = stages ? std::min<std::uint64_t>(bytes, chunk_bytes) : bytes;
  std::optional<Chunk> staging;
  if (stages) staging.emplace(work, piece * (inputs.size() + 1));

  for (std::uint64_t done = 0; done < bytes; done += piece) {
    const std::uint64_t part = std::min(piece, bytes - done);
    base::SmallVector<const std::byte*, 8> from;
    base::SmallVector<std::byte*, 8> to;
    for (const Location input : inputs) {
      const Location here =
          input.on_host() ? input + done : staging->location + (from.size() + 1) * piece;
      copy_now(work, here, input + done, part);
      from.push_back(here.address());
    }
    if (stages_output) to.push_back(staging->location.address());
    for (const Location output : outputs) {
      if (output.on_host()) to.push_back((output + done).address());
    }
    const auto reduce_blocks = [&](std::uint64_t first, std::uint64_t last) {
      reduce({to.data(), to.size()}, {from.data(), from.size()}, first * block,
             std::min(last * block, part), call.type, call.reduction);
    };
    const std::uint64_t blocks = (part + block - 1) / block;
    blocks == 1 ? reduce_blocks(0, 1) : work.stream.threads().parallel_for(blocks, reduce_blocks);
    for (const Location output : outputs) {
      if (!output.on_host()) copy_now(work, output + done, staging->location, part);
    }
  }
}

}  // namespace

void move_for_all(Work& work, std::span<const Request* const> ranks) {
  const Call& call = *ranks[0];
  const auto each = [&](Location Request::*side, std::uint64_t offset) {
    std::vector<Location> locations;
    locations.reserve(ranks.size());
    for (const Request* rank : ranks) locations.push_back(rank->*side + offset);
    return locations;
  };
  if (call.kind == Kind::all_reduce) {
    return reduce_anywhere(work, each(&Request::destination, 0), each(&Request::source, 0),
                           call.source_bytes, call);
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const Location destination = ranks[rank]->destination;
    if (call.kind == Kind::reduce_scatter) {
      reduce_anywhere(work, {&destination, 1},
                      each(&Request::source, rank * call.destination_bytes), call.destination_bytes,
                      call);
    } else if (call.kind == Kind::broadcast) {
      copy_now(work, destination, ranks[call.root]->source, call.source_bytes);
    } else {
      for (std::size_t part = 0; part < ranks.size(); ++part) {
        copy_now(work, destination + part * call.source_bytes, ranks[part]->source,
                 call.source_bytes);
      }
    }
  }
}

}  // namespace oarlock::detail::collectives
