#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include <oarlock/stream.hpp>

#include "graph_pool.hpp"

namespace oarlock::hooks {

/// These two are laid out as PyTorch's own.
using GraphPoolId = std::pair<unsigned long long, unsigned long long>;
using IsInCapture = std::function<bool(void* stream)>;

/// PyTorch's open captures and its graphs' pools. Nothing here touches a stream that is captured.
class TorchGraphs {
 public:
  /// A call of record_stream for ordinary memory.
  struct Use {
    void *address, *stream;
  };

  void begin_capture(int device, GraphPoolId id, IsInCapture is_in_capture);
  /// Returns the uses that were put off.
  std::vector<Use> end_capture(int device, GraphPoolId id);
  void release(int device, GraphPoolId id);

  /// Null if the stream is in no capture.
  void* allocate(std::size_t bytes, int device, void* stream);
  /// Each returns whether it has dealt with the call.
  bool free(void* address);
  bool record_stream(void* address, void* stream);

  /// Gives the device's pool what released graphs had, and returns whether there was any. That
  /// waits for the whole device, so it does nothing during a capture.
  bool reclaim(int device);
  [[nodiscard]] std::vector<int> devices();

 private:
  using Key = std::pair<int, GraphPoolId>;
  struct Capture {
    Key key;
    IsInCapture includes;
    std::vector<Use> put_off{};
  };

  GraphPool* pool_holding(void* address);

  std::mutex mutex_;
  std::mutex reclaiming_;                       // taken first; no capture begins under it
  std::map<int, std::list<Buffer>> undrained_;  // under that; kept if the wait for them fails
  std::map<Key, GraphPool> pools_;
  std::list<Capture> captures_;
};

}  // namespace oarlock::hooks
