#pragma once

#include <memory>
#include <string>
#include <vector>

#include <oarlock/program.hpp>

#include "base/locks.hpp"
#include "device/progress.hpp"

namespace oarlock::detail {

class ProgramState {
 public:
  explicit ProgramState(Lease session) : session(std::move(session)) {}
  ProgramState(const ProgramState&) = delete;
  ProgramState& operator=(const ProgramState&) = delete;
  ~ProgramState();

  /// Keeps the code loaded until `stream` has completed `tick`.
  void note_use(Progress& stream, order::Tick tick);

  const Lease session;
  void* handle = nullptr;

 private:
  base::SpinMutex<base::Rank::fields> lock_;
  std::vector<order::Point> uses_;
};

struct KernelState {
  std::shared_ptr<ProgramState> program;
  std::string name;
  void* handle = nullptr;
  Function<void(const HostLaunch&)> body{};  ///< Of a Kernel::host, which has no program.
};

class Sink;

/// The rest of Stream::launch_with, for a Kernel::host.
void launch_on_host(Sink& stream, const std::shared_ptr<KernelState>& kernel, Accesses also,
                    const LaunchShape& shape, std::span<const KernelArgument> arguments);

}  // namespace oarlock::detail
