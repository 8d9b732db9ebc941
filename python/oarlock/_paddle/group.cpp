#include "group.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include <oarlock/error.hpp>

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

// Sends and receives compare only sizes.
void Group::require_agreement(const Stream& stream, DataType type, Reduction reduction) const {
  using Terms = std::array<int, 2>;
  const Terms own{static_cast<int>(type), static_cast<int>(reduction)};
  const Buffer sent = stream.allocate(sizeof own), all = stream.allocate_host(sizeof own * size());
  stream.upload(sent, own);
  const Buffer received = collect(stream, sent, sizeof own, 0);
  stream.copy(all, received);
  stream.call({reads(all)}, [terms = all.data<Terms>(), members = members_] {
    const auto describe = [&](std::size_t member) {
      return "rank " + std::to_string(members[member]) + " asks for the " +
             std::string(to_string(static_cast<Reduction>(terms[member][1]))) + " of " +
             std::string(to_string(static_cast<DataType>(terms[member][0])));
    };
    for (std::size_t member = 1; member < members.size(); ++member) {
      if (terms[member] == terms[0]) continue;
      throw Error(ErrorCode::invalid_argument, describe(0) + ", but " + describe(member) +
                                                   "; give every rank the same dtype and op");
    }
  });
}

void Group::combine(const Stream& stream, const View& result, const Buffer& parts, DataType type,
                    Reduction reduction) const {
  require_agreement(stream, type, reduction);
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
