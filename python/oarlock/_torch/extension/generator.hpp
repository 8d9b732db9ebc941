// A device's random numbers come from a CPU generator of its own.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "queues.hpp"

namespace oarlock::pytorch {

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  DeviceGenerator(c10::DeviceIndex device, at::Generator on_cpu)
      : GeneratorImpl(c10::Device(pytorch::device_type, device),
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        on_cpu(std::move(on_cpu)) {}

  static at::Generator make(c10::DeviceIndex device) {
    return at::make_generator<DeviceGenerator>(Queues::checked(device),
                                               at::detail::createCPUGenerator());
  }
  static const at::Generator& default_for(c10::DeviceIndex device) {
    static const auto& all = *[] {
      auto* made = new std::vector<at::Generator>;
      for (std::size_t index = 0; index < setup.devices.size(); ++index) {
        made->emplace_back(make(static_cast<c10::DeviceIndex>(index))).seed();
      }
      return made;
    }();
    return all[Queues::checked(device)];
  }

  void set_current_seed(std::uint64_t seed) override {
    const Lock lock(kernels_mutex());
    on_cpu.set_current_seed(seed);
  }
  std::uint64_t current_seed() const override {
    const Lock lock(kernels_mutex());
    return on_cpu.current_seed();
  }
  std::uint64_t seed() override {
    const Lock lock(kernels_mutex());
    return on_cpu.seed();
  }
  // Pickling asks for these two. The state says it all.
  void set_offset(std::uint64_t offset) override {
    TORCH_CHECK(offset == 0,
                "oarlock's generators are the CPU's, and have no offset; use set_state");
  }
  std::uint64_t get_offset() const override { return 0; }
  void set_state(const c10::TensorImpl& state) override {
    const Lock lock(kernels_mutex());
    on_cpu.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const Lock lock(kernels_mutex());
    return on_cpu.unsafeGetGeneratorImpl()->get_state();
  }

  at::Generator on_cpu;

 private:
  // PyTorch locks only this generator around these calls, and kernels lock only the CPU's.
  std::mutex& kernels_mutex() const { return on_cpu.unsafeGetGeneratorImpl()->mutex_; }

  GeneratorImpl* clone_impl() const override {
    const Lock lock(kernels_mutex());
    return new DeviceGenerator(device_.index(), on_cpu.clone());
  }
};

}  // namespace oarlock::pytorch
