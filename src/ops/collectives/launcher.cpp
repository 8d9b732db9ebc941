#include "ops/collectives/launcher.hpp"

#include <cstdlib>

#include "base/settings.hpp"

namespace oarlock::detail::collectives {

std::optional<Launcher> Launcher::find() {
  const auto number_in = [](const std::string& text) {
    return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
  };
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (const auto size = base::setting(variable)) return Launcher{variable, number_in(*size)};
  }
  // An interactive shell is a step of one task, and MPI may refuse to start in it.
  if (const auto tasks = base::setting("SLURM_STEP_NUM_TASKS"); tasks && number_in(*tasks) > 1) {
    return Launcher{"SLURM_STEP_NUM_TASKS", number_in(*tasks)};
  }
  for (const char* variable : {"PMIX_RANK", "PMI_RANK"}) {
    if (base::setting(variable)) return Launcher{variable, std::nullopt};
  }
  return std::nullopt;
}

}  // namespace oarlock::detail::collectives
