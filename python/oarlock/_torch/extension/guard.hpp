// PyTorch's way to devices, streams and events.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "blocks.hpp"

namespace oarlock::pytorch {

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  /// It serves "cuda" too, where that means our device. Streams are always of our own type.
  explicit Guard(c10::DeviceType type) : type_(type) {}

  c10::DeviceType type() const override { return type_; }
  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(setup.devices.size());
  }
  c10::Device getDevice() const override { return {type_, Queues::current_device}; }
  void setDevice(c10::Device device) const override {
    Queues::current_device = Queues::checked(device.index());
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index() && device.index() < deviceCount())
      Queues::current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  void synchronizeDevice(c10::DeviceIndex device) const override { queues.synchronize(device); }

  c10::Stream getStream(c10::Device device) const override {
    return queues.current(device.index()).for_pytorch();
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return queues.get(device.index(), 0).for_pytorch();
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool high_priority) const override {
    return queues.next(device.index(), high_priority).for_pytorch();
  }
  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return getStreamFromGlobalPool(device, priority < 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream before = getStream(stream.device());
    Queues::make_current(queues.of(stream));
    return before;
  }
  bool queryStream(const c10::Stream& stream) const override { return queues.of(stream).query(); }
  void synchronizeStream(const c10::Stream& stream) const override {
    queues.of(stream).synchronize();
  }
  // Not marked `override`, since older releases have no such function.
  // NOLINTNEXTLINE(modernize-use-override)
  virtual void waitStream(const c10::Stream& waiter, const c10::Stream& source) const {
    queues.of(waiter).wait(queues.of(source).record());
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    blocks.record_stream(data.get(), stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*device*/,
              c10::EventFlag flag) const override {
    // The lowest bit asks for timing, under a name that differs between releases.
    Mark mark = queues.of(stream).record((static_cast<int>(flag) & 1) != 0);
    const Lock lock(state_mutex);
    if (*event == nullptr) *event = new Mark;
    std::swap(mark_of(*event), mark);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    if (!setup.forked) delete static_cast<Mark*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) queues.of(stream).wait(mark_of(event).copy());
  }
  bool queryEvent(void* event) const override { return event == nullptr || mark_of(event).query(); }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) mark_of(event).synchronize();
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr, "Both events must be recorded");
    const Event first = mark_of(start).copy().event, last = mark_of(end).copy().event;
    std::chrono::duration<double, std::milli> time{};
    without_python_lock([&] { time = last.since(first); });
    return time.count();
  }

 private:
  static Mark& mark_of(void* event) { return *static_cast<Mark*>(event); }

  const c10::DeviceType type_;
};

}  // namespace oarlock::pytorch
