#pragma once

#include <cstddef>
#include <vector>

#include <oarlock/communicator.hpp>

namespace oarlock::plugin {

/// Some or all of a communicator's ranks, with its operations and numbered from zero.
///
/// A communicator's collectives need every rank. So where some are left out, these are made of
/// sends and receives, and the communicator must serve this group alone.
class Group {
 public:
  explicit Group(const Communicator& everyone);
  /// `members` are ranks of `carrier`, and this process's is among them.
  Group(const Communicator& carrier, std::vector<int> members);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }

  void all_reduce(const Stream& stream, const View& result, const View& source, DataType type,
                  Reduction reduction) const;
  void reduce_scatter(const Stream& stream, const View& result, const View& source, DataType type,
                      Reduction reduction) const;
  void all_gather(const Stream& stream, const View& result, const View& source) const;
  void broadcast(const Stream& stream, const View& data, int root) const;
  void send(const Stream& stream, const View& source, int peer) const;
  void receive(const Stream& stream, const View& result, int peer) const;
  void exchange(const Stream& stream, const View& result, int from, const View& source,
                int to) const;

 private:
  [[nodiscard]] bool is_everyone() const { return size() == carrier_.size(); }
  /// Part r of the result is what rank r has for this one. `stride` is 0 if it sends all the same.
  [[nodiscard]] Buffer collect(const Stream& stream, const View& source, std::size_t bytes,
                               std::size_t stride) const;
  void require_agreement(const Stream& stream, DataType type, Reduction reduction) const;
  void combine(const Stream& stream, const View& result, const Buffer& parts, DataType type,
               Reduction reduction) const;

  Communicator carrier_;
  std::vector<int> members_;
  int rank_;
  // A rank in this process for each member, which reduces what was collected as any group would.
  std::vector<Communicator> combiners_;
  std::vector<Stream> combining_;
};

}  // namespace oarlock::plugin
