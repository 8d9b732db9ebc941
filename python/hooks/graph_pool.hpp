#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include <oarlock/buffer.hpp>

namespace oarlock::hooks {

/// The memory of the PyTorch graphs that share one pool. Nobody is told of a replay, so its
/// segments stay allocated while a graph may name them, and only the captures reuse their blocks:
/// each on the stream that had it before, where the graph keeps the two uses in order.
class GraphPool {
 public:
  /// What to give `add_segment` once `allocate` has failed.
  static std::size_t segment_bytes_for(std::size_t bytes);

  void add_segment(Buffer segment, void* stream);
  /// Null if no free block of the stream is large enough.
  void* allocate(std::size_t bytes, void* stream);
  [[nodiscard]] bool holds(void* address) const;
  /// Another stream uses the block, so the capture that frees it must not reuse it.
  void note_other_stream(void* address, void* stream);
  void free(void* address);

  void begin_capture() { ++graphs_, ++captures_; }
  void end_capture();
  void release_graph() { --graphs_; }

  /// The segments that no graph and no tensor has. A replay may still be running on them.
  std::list<Buffer> take_unused();
  [[nodiscard]] bool empty() const { return graphs_ <= 0 && segments_.empty(); }

 private:
  using Address = std::uintptr_t;
  struct Block {
    std::size_t bytes;
    Address stream, segment;
    bool free = true, on_other_streams = false;
  };
  using Blocks = std::map<Address, Block>;
  using Fit = std::tuple<Address, std::size_t, Address>;  // stream, size, start

  static Fit fit_of(Blocks::const_iterator block);
  void make_free(Blocks::iterator block);

  std::list<Buffer> segments_;
  Blocks blocks_;
  std::set<Fit> free_;
  std::vector<Address> freed_on_other_streams_;
  int graphs_ = 0, captures_ = 0;
};

}  // namespace oarlock::hooks
