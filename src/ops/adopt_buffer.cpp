#include <oarlock/buffer.hpp>

#include "memory/host_pins.hpp"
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
    if (history != nullptr) history->forget(/*freed=*/false);
    if (pin) pin->release();
    if (release) run_and_log("the release of an adopted buffer", release);
  }

  /// On a worker. Unpinning may block, so it is not left to whichever thread lets go last.
  void note_use_ended() noexcept {
    if (--uses_left == 0 && pin) pin->release();
  }

  Region region;
  std::shared_ptr<HostPin> pin;
  std::atomic<std::size_t> uses_left{0};
  Function<void()> release;
  /// It outlasts the Buffer: until its work has ended, its address cannot mean other memory.
  BufferHistory* history = nullptr;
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

  void pin(std::size_t bytes, bool read_only) {
    Region& region = memory->region;
    memory->pin = HostPin::make(*session_, region.address, bytes, read_only);
    if (!memory->pin) return;
    region.handle = region.address;
    region.seams = memory->pin->seams();
  }

  void dispose_of(BufferHistory& history) noexcept override { memory->history = &history; }

  void release(BufferRecord& record, order::Tick tick) noexcept override {
    uses_ = std::move(record.uses);
    record.recycle();
    uses_.push_back({stream_, tick});  // there is room, for the Buffer's own pin
    std::erase_if(uses_, [](const order::Point& use) { return use.complete(); });
    if (memory->pin && uses_.empty()) uses_.push_back({stream_, tick});
    memory->uses_left = uses_.size();
    const base::MustNotFail in_a_destructor;
    // As callbacks, so that synchronizing these streams also waits for the release.
    for (const order::Point& use : uses_) {
      LiveStream::of(use).callbacks.add(use.tick, nullptr,
                                        [held = memory](const Error*) { held->note_use_ended(); });
    }
    finish();
  }

  const std::shared_ptr<AdoptedMemory> memory = std::make_shared<AdoptedMemory>();
  std::shared_ptr<Adoption> self;  ///< Until it has finished.

 private:
  void finish() noexcept {
    const auto last = std::move(self);
    // So that a reset of the device waits for the unpinning, whichever streams have used it.
    if (memory->pin) {
      return session_->reaper.add(uses_, [pin = memory->pin] { pin->release(); });
    }
    void* handle = memory->region.handle;
    if (handle == nullptr || session_->driver.table().forget_memory == nullptr) return;
    session_->reaper.add(uses_, [driver = &session_->driver, handle] {
      driver->call_if_possible(&OarlockBackend::forget_memory, handle);
    });
  }

  Lease session_;
  std::shared_ptr<LiveStream> stream_;
  std::vector<order::Point> uses_;
};

Buffer adopt_memory(const Stream& stream, void* data, std::size_t bytes, AdoptOptions& options,
                    bool read_only) {
  LiveStream& state = LiveStream::of(stream, "Buffer::adopt");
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
  // Taken first, since nothing may throw once the backend has wrapped the memory.
  const auto recycle = [](BufferRecord* unused) { unused->recycle(); };
  std::unique_ptr<BufferRecord, decltype(recycle)> taken(&BufferRecord::take(), recycle);
  order::make_room(taken->uses, 1);
  const auto adoption = std::make_shared<Adoption>(state, data, bytes, options.kind);
  if (options.pin && options.kind == MemoryKind::host && bytes != 0)
    adoption->pin(bytes, read_only);
  BufferRecord& record = *taken.release();
  adoption->self = adoption;
  adoption->memory->release = std::move(options.release);
  record.location = {&adoption->memory->region};
  record.size = bytes;
  record.source = adoption.get();
  record.stream = &state;
  record.fence = 0;
  record.read_only = read_only;
  record.label = std::move(label);
  Buffer buffer = record.own();
  if (checking()) (*address_watcher)(record);
  return buffer;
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
