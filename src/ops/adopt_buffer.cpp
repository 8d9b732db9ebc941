#include <oarlock/buffer.hpp>

#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

// Shared by whatever still waits for the memory's last uses; the last of them lets it go.
class AdoptedMemory {
 public:
  AdoptedMemory() = default;
  AdoptedMemory(const AdoptedMemory&) = delete;
  AdoptedMemory& operator=(const AdoptedMemory&) = delete;
  ~AdoptedMemory() {
    if (release) run_and_log("the release of an adopted buffer", release);
  }

  Region region;
  Function<void()> release;
};

class Adoption final : public MemorySource {
 public:
  Adoption(LiveStream& stream, void* data, std::size_t bytes, MemoryKind kind)
      : session_(stream.session().device.open()), stream_(share(stream)) {
    const DeviceState& device = session_->device;
    Region& region = memory->region;
    region = {.session = session_.get(),
              .address = data,
              .kind = kind,
              .on_host = kind == MemoryKind::host || device.host_memory};
    if (kind == MemoryKind::host || bytes == 0) return;
    auto allocation = driver::sized<OarlockAllocation>();
    if (session_->driver.try_call(&OarlockBackend::adopt_memory, data, bytes, &allocation)) {
      region.handle = allocation.handle;
      region.address = allocation.address;
      region.native = allocation.native;
    } else if (!device.host_memory) {
      base::fail(ErrorCode::unsupported, "{} cannot adopt device memory; allocate and copy instead",
                 device.id);
    }
  }

  void release(BufferRecord& record, order::Tick tick) noexcept override {
    std::vector<order::Point> uses = std::move(record.uses);
    record.recycle();
    uses.push_back({stream_, tick});
    std::erase_if(uses, [](const order::Point& use) { return use.complete(); });
    // As callbacks, so that synchronizing these streams also waits for the release.
    for (const order::Point& use : uses) {
      LiveStream::of(use).callbacks.add(use.tick, nullptr, [held = memory](const Error*) {});
    }
    void* handle = memory->region.handle;
    if (handle != nullptr && session_->driver.table().forget_memory != nullptr) {
      session_->reaper.add(std::move(uses), [driver = &session_->driver, handle] {
        driver->call_if_possible(&OarlockBackend::forget_memory, handle);
      });
    }
    delete this;
  }

  const std::shared_ptr<AdoptedMemory> memory = std::make_shared<AdoptedMemory>();

 private:
  Lease session_;
  std::shared_ptr<LiveStream> stream_;
};

Buffer adopt_memory(const Stream& stream, void* data, std::size_t bytes, AdoptOptions& options,
                    bool read_only) {
  LiveStream& state = LiveStream::of(stream);
  if (options.kind != MemoryKind::device && options.kind != MemoryKind::host) {
    base::fail(ErrorCode::invalid_argument, "{} is not a MemoryKind; use device or host",
               static_cast<int>(options.kind));
  }
  if ((data == nullptr && bytes != 0) ||
      bytes > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(data)) {
    base::fail(ErrorCode::invalid_argument, "cannot adopt {} bytes at {}: no memory lies there",
               bytes, static_cast<const void*>(data));
  }
  std::string label(options.label);
  auto adoption = std::make_unique<Adoption>(state, data, bytes, options.kind);
  BufferRecord& record = BufferRecord::take();
  adoption->memory->release = std::move(options.release);
  record.location = {&adoption->memory->region};
  record.size = bytes;
  record.source = adoption.release();
  record.stream = &state;
  record.fence = 0;
  record.read_only = read_only;
  record.label = std::move(label);
  return record.own();
}

}  // namespace
}  // namespace detail

Buffer Buffer::adopt(const Stream& stream, void* data, std::size_t bytes, AdoptOptions options) {
  return detail::adopt_memory(stream, data, bytes, options, /*read_only=*/false);
}

Buffer Buffer::adopt(const Stream& stream, const void* data, std::size_t bytes,
                     AdoptOptions options) {
  return detail::adopt_memory(stream, const_cast<void*>(data), bytes, options, /*read_only=*/true);
}

}  // namespace oarlock
