#include "group.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace oarlock::plugin {

Group::Group(const Communicator& everyone)
    : carrier_(everyone), members_(everyone.size()), rank_(everyone.rank()) {
  std::iota(members_.begin(), members_.end(), 0);
}

Group::Group(const Communicator& carrier, std::vector<int> members)
    : carrier_(carrier),
      members_(std::move(members)),
      rank_(static_cast<int>(std::find(members_.begin(), members_.end(), carrier.rank()) -
                             members_.begin())),
      combiners_(Communicator::local(std::vector(members_.size(), carrier.device()))) {
  for (const Communicator& combiner : combiners_) {
    combining_.push_back(Stream(combiner.device(), {.name = "paddle reductions"}));
  }
}

Buffer Group::collect(const Stream& stream, const View& source, std::size_t bytes,
                      std::size_t stride) const {
  Buffer parts = stream.allocate(bytes * size());
  for (int shift = 0; shift < size(); ++shift) {
    const int from = (rank_ + size() - shift) % size(), to = (rank_ + shift) % size();
    exchange(stream, parts.slice(from * bytes, bytes), from, source.slice(to * stride, bytes), to);
  }
  return parts;
}

void Group::combine(const Stream& stream, const View& result, const Buffer& parts, DataType type,
                    Reduction reduction) const {
  const std::size_t bytes = result.size();
  for (const Stream& other : combining_) other.wait(stream);
  for (int i = 0; i < size(); ++i) {
    const View part = parts.slice(i * bytes, bytes);
    combiners_[i].all_reduce(combining_[i], part, part, type, reduction);
  }
  for (const Stream& other : combining_) stream.wait(other);
  stream.copy(result, parts.slice(0, bytes));
}

void Group::all_reduce(const Stream& stream, const View& result, const View& source, DataType type,
                       Reduction reduction) const {
  if (is_everyone()) return carrier_.all_reduce(stream, result, source, type, reduction);
  combine(stream, result, collect(stream, source, source.size(), 0), type, reduction);
}

void Group::reduce_scatter(const Stream& stream, const View& result, const View& source,
                           DataType type, Reduction reduction) const {
  if (is_everyone()) return carrier_.reduce_scatter(stream, result, source, type, reduction);
  combine(stream, result, collect(stream, source, result.size(), result.size()), type, reduction);
}

void Group::all_gather(const Stream& stream, const View& result, const View& source) const {
  if (is_everyone()) return carrier_.all_gather(stream, result, source);
  const Buffer parts = collect(stream, source, source.size(), 0);
  stream.copy(result, parts);
}

void Group::broadcast(const Stream& stream, const View& data, int root) const {
  if (is_everyone()) return carrier_.broadcast(stream, data, root);
  if (rank_ != root) return receive(stream, data, root);
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != root) send(stream, data, peer);
  }
}

void Group::send(const Stream& stream, const View& source, int peer) const {
  carrier_.send(stream, source, members_.at(peer));
}

void Group::receive(const Stream& stream, const View& result, int peer) const {
  carrier_.receive(stream, result, members_.at(peer));
}

void Group::exchange(const Stream& stream, const View& result, int from, const View& source,
                     int to) const {
  carrier_.exchange(stream, result, members_.at(from), source, members_.at(to));
}

}  // namespace oarlock::plugin
