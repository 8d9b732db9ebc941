#include "torch_graphs.hpp"

#include <dlfcn.h>

#include <algorithm>

#include <oarlock/oarlock.hpp>

namespace oarlock::hooks {
namespace {

/// A replay may be on a stream that no hook has seen, which Device::synchronize would leave out.
void await_every_stream(Device device) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);  // which PyTorch has loaded
  const auto synchronize =
      reinterpret_cast<int (*)()>(driver != nullptr ? dlsym(driver, "cuCtxSynchronize") : nullptr);
  const DeviceGuard guard(device);
  if (const int status = synchronize != nullptr ? synchronize() : -1; status != 0) {
    throw Error(ErrorCode::vendor,
                std::string(device.id()) + ": cuCtxSynchronize gave " + std::to_string(status),
                status);
  }
}

Buffer new_segment(int device, std::size_t bytes) {
  const Stream stream(Device("cuda", device), {.name = "PyTorch's graphs"});
  Buffer segment = stream.allocate(bytes, {.alignment = 512, .label = "a PyTorch graph"});
  synchronize_uses(segment);  // no replay would wait for its previous owner
  return segment;
}

}  // namespace

void TorchGraphs::begin_capture(int device, GraphPoolId id, IsInCapture is_in_capture) {
  reclaim(device);  // while that can still be done
  const std::lock_guard not_reclaiming(reclaiming_);
  const std::lock_guard lock(mutex_);
  GraphPool& pool = pools_[{device, id}];
  captures_.push_back({{device, id}, std::move(is_in_capture)});
  pool.begin_capture();
}

std::vector<TorchGraphs::Use> TorchGraphs::end_capture(int device, GraphPoolId id) {
  const std::lock_guard lock(mutex_);
  const auto capture = std::ranges::find(captures_, Key(device, id), &Capture::key);
  if (capture == captures_.end()) return {};
  std::vector<Use> put_off = std::move(capture->put_off);
  captures_.erase(capture);
  pools_.at({device, id}).end_capture();
  return put_off;
}

void TorchGraphs::release(int device, GraphPoolId id) {
  const std::lock_guard lock(mutex_);
  if (const auto pool = pools_.find({device, id}); pool != pools_.end()) {
    pool->second.release_graph();
  }
}

void* TorchGraphs::allocate(std::size_t bytes, int device, void* stream) {
  std::unique_lock lock(mutex_);
  const auto capture = std::find_if(captures_.rbegin(), captures_.rend(), [&](const Capture& open) {
    return open.key.first == device && open.includes(stream);
  });
  if (capture == captures_.rend()) return nullptr;
  const Key key = capture->key;
  if (void* address = pools_[key].allocate(bytes, stream)) return address;
  lock.unlock();
  Buffer segment = new_segment(device, GraphPool::segment_bytes_for(bytes));
  lock.lock();
  pools_[key].add_segment(std::move(segment), stream);
  return pools_[key].allocate(bytes, stream);
}

GraphPool* TorchGraphs::pool_holding(void* address) {
  for (auto& [key, pool] : pools_) {
    if (pool.holds(address)) return &pool;
  }
  return nullptr;
}

bool TorchGraphs::free(void* address) {
  const std::lock_guard lock(mutex_);
  if (GraphPool* pool = pool_holding(address)) {
    pool->free(address);
    return true;
  }
  for (Capture& capture : captures_) {
    std::erase_if(capture.put_off, [&](const Use& use) { return use.address == address; });
  }
  return false;
}

bool TorchGraphs::record_stream(void* address, void* stream) {
  const std::lock_guard lock(mutex_);
  if (GraphPool* pool = pool_holding(address)) {
    pool->note_other_stream(address, stream);
    return true;
  }
  for (Capture& capture : captures_) {
    if (!capture.includes(stream)) continue;
    capture.put_off.push_back({address, stream});
    return true;
  }
  return false;
}

bool TorchGraphs::reclaim(int device) {
  const std::lock_guard one_at_a_time(reclaiming_);
  std::list<Buffer> unused;
  {
    const std::lock_guard lock(mutex_);
    if (!captures_.empty()) return false;
    for (auto& [key, pool] : pools_) {
      if (key.first == device) unused.splice(unused.end(), pool.take_unused());
    }
    std::erase_if(pools_, [](const auto& entry) { return entry.second.empty(); });
    if (unused.empty() && !undrained_.contains(device)) return false;
    undrained_[device].splice(undrained_[device].end(), unused);
  }
  await_every_stream(Device("cuda", device));
  undrained_.erase(device);
  return true;
}

std::vector<int> TorchGraphs::devices() {
  std::vector<int> devices;
  const std::lock_guard one_at_a_time(reclaiming_);
  const std::lock_guard lock(mutex_);
  for (const auto& [key, pool] : pools_) devices.push_back(key.first);
  for (const auto& [device, segments] : undrained_) devices.push_back(device);
  return devices;
}

}  // namespace oarlock::hooks
