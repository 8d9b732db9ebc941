#pragma once

#include <memory>
#include <string>
#include <vector>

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
};

}  // namespace oarlock::detail
