#include <oarlock/stream.hpp>

#include "base/sizes.hpp"
#include "base/text.hpp"
#include "command/recording_sink.hpp"
#include "command/work.hpp"
#include "ops/program_state.hpp"

namespace oarlock {
namespace detail {
namespace {

class LaunchCommand final : public Command {
 public:
  LaunchCommand(Sink& stream, std::shared_ptr<KernelState> kernel, const LaunchShape& shape,
                std::span<const KernelArgument> arguments, Claims& claims)
      : Command(Role::work), kernel_(std::move(kernel)) {
    // The request points into these, so they get their final size first.
    std::size_t value_bytes = 0;
    for (const KernelArgument& argument : arguments) value_bytes += padded(argument.value.size());
    values_.reserve(value_bytes);
    slots_.reserve(arguments.size());
    std::byte* value = values_.data();
    for (const KernelArgument& argument : arguments) {
      Slot& slot = slots_.push_back({driver::sized<OarlockBackendArgument>(), {}, {}});
      pointers_.push_back(&slot.argument);
      if (argument.access != nullptr) {
        const Claim& claim = claims.add(*argument.access, "launch");
        check_reachable(stream, claim, Reach::task);
        slot.location = claim.location;
        slot.memory = claim.location.for_backend(stream.session().device.backend);
        slot.argument = {sizeof slot.argument, &slot.memory, nullptr, claim.size(),
                         claim.access.write ? 1 : 0};
      } else {
        std::copy(argument.value.begin(), argument.value.end(), value);
        slot.argument.value = value;
        slot.argument.bytes = argument.value.size();
        value += padded(argument.value.size());
      }
    }
    const auto& [groups, size, shared_bytes] = shape;
    request = {sizeof request,           kernel_->handle, {groups.x, groups.y, groups.z},
               {size.x, size.y, size.z}, shared_bytes,    pointers_.data(),
               pointers_.size()};
  }

  /// Its values stay in `other`.
  LaunchCommand(const LaunchCommand& other, const Relocation& moved)
      : Command(Role::work), request(other.request), kernel_(other.kernel_) {
    slots_.reserve(other.slots_.size());
    for (const Slot& theirs : other.slots_) {
      Slot& slot = slots_.push_back(theirs);
      pointers_.push_back(&slot.argument);
      if (slot.argument.memory == nullptr) continue;
      slot.location = moved(slot.location);
      slot.memory = slot.location.for_backend(kernel_->program->session->device.backend);
      slot.argument.memory = &slot.memory;
    }
    request.arguments = pointers_.data();
  }

  std::string_view name() const noexcept override { return kernel_->name; }
  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<LaunchCommand>(*this, moved);
  }
  std::optional<OarlockWorkKind> queued_as(Session& /*session*/) const override {
    return OARLOCK_WORK_LAUNCH;
  }
  void keep_until(const order::Point& last_replay) const noexcept override {
    kernel_->program->note_use(Progress::of(last_replay), last_replay.tick);
  }
  Step issue(Work& work) const override {
    kernel_->program->note_use(work.stream, work.tick);
    return work.offer(&OarlockBackend::launch, &request);
  }
  void run(Work& work) const override { work.demand(&OarlockBackend::launch, &request); }

  OarlockBackendLaunch request;

 private:
  struct Slot {
    OarlockBackendArgument argument;
    OarlockMemory memory;
    Location location;
  };

  static std::size_t padded(std::size_t bytes) {
    return base::round_up(bytes, alignof(std::max_align_t));
  }

  std::shared_ptr<KernelState> kernel_;
  base::SmallVector<Slot, 10> slots_;
  base::SmallVector<const OarlockBackendArgument*, 10> pointers_;
  base::SmallVector<std::byte, 160> values_;
};

// A negative number arrives as a huge one.
void check_dim(const Dim& dim, std::uint64_t least, std::string_view what,
               std::string_view kernel) {
  constexpr std::uint64_t most = INT64_MAX;
  if (std::min({dim.x, dim.y, dim.z}) >= least && std::max({dim.x, dim.y, dim.z}) <= most) return;
  base::fail(ErrorCode::invalid_argument,
             "launch of {}: the {} is {} by {} by {}; each is at least {}", base::quoted(kernel),
             what, static_cast<std::int64_t>(dim.x), static_cast<std::int64_t>(dim.y),
             static_cast<std::int64_t>(dim.z), least);
}

}  // namespace
}  // namespace detail

void Stream::launch_with(Accesses also, const Kernel& kernel, LaunchShape shape,
                         std::span<const KernelArgument> arguments) const {
  using namespace detail;
  Sink& stream = Sink::of(*this);
  Session& session = stream.session();
  const std::shared_ptr<KernelState>& state = Internal::state(kernel);
  if (!state) {
    base::fail(ErrorCode::invalid_argument,
               "launch: the kernel is a default one; use Program::kernel");
  }
  check_dim(shape.groups, 0, "number of groups", state->name);
  check_dim(shape.group_size, 1, "group size", state->name);
  if (state->body) return launch_on_host(stream, state, also.items(), shape, arguments);
  if (state->program->session.get() != &session) {
    base::fail(ErrorCode::invalid_argument,
               "kernel {} is of a program for {}, so {} cannot launch it; load the program there",
               base::quoted(state->name), state->program->session->device.id, stream.describe());
  }
  if (auto* recording = RecordingSink::of(stream)) recording->prepare_checks();
  Claims claims(stream);
  claims.need = Claims::Need::parts;
  for (const Access& access : also.items()) {
    check_reachable(stream, claims.add(access, "launch"), Reach::task);
  }
  auto entry = one_shot<LaunchCommand>(stream, state, shape, arguments, claims);
  if (shape.groups.x == 0 || shape.groups.y == 0 || shape.groups.z == 0) return;
  static_cast<void>(session.driver.try_call(&OarlockBackend::check_launch, &entry->own.request));
  stream.enqueue(std::move(entry), &claims);
}

}  // namespace oarlock
