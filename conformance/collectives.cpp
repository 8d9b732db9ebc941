#include "tools.hpp"

namespace oarlock::conformance {
namespace {

// One thread drives every rank. Rank r holds r + 1 in each place.
void check_collectives(const std::vector<Device>& devices) {
  constexpr std::size_t count = 1024;
  const std::vector<Communicator> ranks = Communicator::local(devices, {patience});
  std::vector<Stream> streams;
  std::vector<Buffer> gathered;
  for (const Communicator& rank : ranks) {
    const Stream& stream = streams.emplace_back(rank.device());
    const Buffer own = stream.allocate(count * sizeof(float));
    stream.fill(own, static_cast<float>(rank.rank() + 1));
    rank.all_reduce(stream, own, own, DataType::f32, Reduction::sum);
    rank.all_gather(stream, gathered.emplace_back(stream.allocate(own.size() * ranks.size())), own);
  }
  const std::size_t total = ranks.size() * (ranks.size() + 1) / 2;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    std::vector<float> values(count * ranks.size());
    streams[rank].download(values, gathered[rank]);
    CHECK(values == std::vector<float>(values.size(), static_cast<float>(total)));
  }
}

}  // namespace

PROMISE("collectives: a single rank keeps its own data") { check_collectives({device}); }

PROMISE("collectives: two devices of one backend reduce and gather") {
  check_collectives({device, sibling_of(device)});
}

PROMISE("collectives: unlike devices reduce and gather") {
  check_collectives({device, stranger_to(device)});
}

}  // namespace oarlock::conformance
