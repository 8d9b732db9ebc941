// Kernel::host: host code that is launched as a device's kernel is.
#include <oarlock/stream.hpp>

#include "base/text.hpp"
#include "ops/program_state.hpp"
#include "ops/user_command.hpp"

namespace oarlock {
namespace detail {
namespace {

class HostLaunchCommand final : public UserCommand {
 public:
  HostLaunchCommand(std::shared_ptr<KernelState> kernel, const LaunchShape& shape,
                    std::span<const KernelArgument> arguments, const Claims& claims)
      : kernel_(std::move(kernel)), shape_(shape), declared_(claims) {
    host_only = true;
    for (const KernelArgument& argument : arguments) {
      if (argument.access != nullptr) {
        slots_.push_back({argument.access->view, in_memory});
        continue;
      }
      slots_.push_back({{}, values_.size()});
      values_.append(argument.value);
      while (values_.size() % alignof(std::max_align_t) != 0) values_.push_back({});
    }
  }
  HostLaunchCommand(const HostLaunchCommand& other, const Relocation& moved)
      : kernel_(other.kernel_),
        shape_(other.shape_),
        declared_(other.declared_, moved),
        slots_(std::span<const Slot>(other.slots_.data(), other.slots_.size())),
        values_(other.values()) {
    host_only = true;
    float_mode = other.float_mode;
  }

  std::string_view name() const noexcept override { return kernel_->name; }
  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<HostLaunchCommand>(*this, moved);
  }

  void run(Work& work) const override {
    Function<void(Task&)> body = [this](Task& task) {
      // The body may write to its values, which the next replay must not see.
      const base::SmallVector<std::byte, 1024> copies(values());
      base::SmallVector<void*, 64> addresses;
      for (const Slot& slot : slots_) {
        addresses.push_back(slot.value_at == in_memory ? task.data(slot.view)
                                                       : copies.data() + slot.value_at);
      }
      kernel_->body({shape_, {addresses.data(), addresses.size()}, task.threads()});
    };
    run_on_host(work, body, declared_);
  }

 private:
  struct Slot {
    View view;
    std::size_t value_at;
  };
  static constexpr std::size_t in_memory = SIZE_MAX;

  [[nodiscard]] std::span<const std::byte> values() const noexcept {
    return {values_.data(), values_.size()};
  }

  std::shared_ptr<KernelState> kernel_;
  LaunchShape shape_;
  DeclaredViews declared_;
  base::SmallVector<Slot, 10> slots_;
  base::SmallVector<std::byte, 160> values_;
};

}  // namespace

void launch_on_host(Sink& stream, const std::shared_ptr<KernelState>& kernel, Accesses also,
                    const LaunchShape& shape, std::span<const KernelArgument> arguments) {
  if (!stream.tasks_on_host()) {
    base::fail(ErrorCode::unsupported,
               "kernel {} is host code, and the tasks of {} only fill the vendor's queue; launch a "
               "kernel from Program::kernel there",
               base::quoted(kernel->name), stream.session().device.id);
  }
  Claims claims(stream);
  claims.need = Claims::Need::parts;
  const auto declare = [&](const Access& access) {
    check_reachable(stream, claims.add(access, "launch"), Reach::task);
  };
  std::ranges::for_each(also.items(), declare);
  for (const KernelArgument& argument : arguments) {
    if (argument.access != nullptr) declare(*argument.access);
  }
  if (shape.groups.x == 0 || shape.groups.y == 0 || shape.groups.z == 0) return;
  stream.enqueue(one_shot<HostLaunchCommand>(kernel, shape, arguments, claims), &claims);
}

}  // namespace detail

Kernel Kernel::host(std::string name, Function<void(const HostLaunch&)> body) {
  if (!body) base::fail(ErrorCode::invalid_argument, "Kernel::host: the body is empty");
  auto kernel = std::make_shared<detail::KernelState>();
  kernel->name = std::move(name);
  kernel->body = std::move(body);
  return detail::Internal::wrap<Kernel>(std::move(kernel));
}

}  // namespace oarlock
