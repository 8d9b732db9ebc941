#include <oarlock/program.hpp>

#include "base/format.hpp"
#include "base/text.hpp"
#include "device/internal.hpp"
#include "memory/pools.hpp"
#include "ops/program_state.hpp"

namespace oarlock {
namespace detail {

ProgramState::~ProgramState() {
  if (handle == nullptr) return;
  session->reaper.add(uses_, [driver = &session->driver, program = handle] {
    driver->call_if_possible(&OarlockBackend::destroy_program, program);
  });
}

void ProgramState::note_use(Progress& stream, order::Tick tick) {
  const std::lock_guard lock(lock_);
  order::note_use(uses_, stream, tick, [&] { return stream.shared_from_this(); });
}

namespace {

std::shared_ptr<ProgramState> empty_program(Device device) {
  Internal::state(device).require(Feature::programs);
  return std::make_shared<ProgramState>(Internal::state(device).open());
}

// The backend takes C strings, and would quietly stop at a null.
std::string without_nulls(std::string_view text, std::string_view what) {
  while (text.ends_with('\0')) text.remove_suffix(1);
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    base::fail(ErrorCode::invalid_argument, "{} has a null character at offset {}", what, at);
  }
  return std::string(text);
}

}  // namespace
}  // namespace detail

// NOLINTNEXTLINE(performance-unnecessary-value-param)
Program Program::compile(Device device, std::string_view source, ProgramOptions options) {
  const std::string text = detail::without_nulls(source, "the program's source");
  auto program = detail::empty_program(device);
  std::vector<const char*> flags;
  flags.reserve(options.flags.size());
  for (const std::string& flag : options.flags) flags.push_back(flag.c_str());
  detail::Session& session = *program->session;
  const auto compile = [&] {
    return session.driver.try_call(&OarlockBackend::compile_program, text.c_str(), flags.data(),
                                   flags.size(), &program->handle);
  };
  if (!making_room(session, compile)) {
    base::fail(ErrorCode::unsupported,
               "{} has no compiler; build the program ahead of time and use Program::load",
               device.id());
  }
  session.device.note_library("the compiler");
  return Program(std::move(program));
}

Program Program::load(Device device, std::span<const std::byte> binary) {
  auto program = detail::empty_program(device);
  if (binary.empty()) base::fail(ErrorCode::invalid_argument, "Program::load: the binary is empty");
  making_room(*program->session, [&] {
    program->session->driver.call(&OarlockBackend::load_program, binary.data(), binary.size(),
                                  &program->handle);
  });
  return Program(std::move(program));
}

Device Program::device() const { return detail::Internal::wrap(state_->session->device); }

Kernel Program::kernel(std::string_view name) const {
  auto kernel = std::make_shared<detail::KernelState>();
  *kernel = {state_, detail::without_nulls(name, "the kernel's name")};
  state_->session->check_process();
  making_room(*state_->session, [&] {
    state_->session->driver.call(&OarlockBackend::find_kernel, state_->handle, kernel->name.c_str(),
                                 &kernel->handle);
  });
  return detail::Internal::wrap<Kernel>(std::move(kernel));
}

std::vector<std::byte> Program::binary() const {
  const void* data = nullptr;
  std::size_t bytes = 0;
  state_->session->check_process();
  state_->session->driver.call(&OarlockBackend::program_binary, state_->handle, &data, &bytes);
  const auto* first = static_cast<const std::byte*>(data);
  return {first, first + bytes};
}

std::string_view Kernel::name() const { return state_ ? state_->name : std::string_view(); }

std::uint64_t Kernel::max_group_size() const {
  if (!state_) {
    base::fail(ErrorCode::invalid_argument,
               "max_group_size: the kernel is a default one; use Program::kernel");
  }
  if (state_->body) return INT64_MAX;  // the body makes of the shape what it likes
  detail::Session& session = *state_->program->session;
  session.check_process();
  std::uint64_t threads = 0;
  if (!session.driver.try_call(&OarlockBackend::max_group_size, state_->handle, &threads)) {
    base::fail(ErrorCode::unsupported,
               "{} does not say how many threads kernel {} takes; its backend needs the entry "
               "max_group_size",
               session.device.id, base::quoted(state_->name));
  }
  return threads;
}

}  // namespace oarlock
