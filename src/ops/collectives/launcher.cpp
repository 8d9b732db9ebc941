#include "ops/collectives/launcher.hpp"

#include <algorithm>
#include <climits>
#include <initializer_list>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::detail::collectives {
namespace {

bool any_set(std::initializer_list<const char*> variables) {
  return std::ranges::any_of(variables,
                             [](const char* name) { return base::setting(name).has_value(); });
}

std::optional<int> number_in(const char* variable, int least) {
  if (variable == nullptr) return std::nullopt;
  return base::read_setting(variable, [&](std::string_view text) {
    const auto number = base::parse_unsigned(text);
    if (!number || *number > INT_MAX || static_cast<int>(*number) < least) {
      base::fail(ErrorCode::invalid_argument,
                 "{} is not a whole number from {} up; correct it, or unset it for a single rank",
                 base::quoted(text), least);
    }
    return static_cast<int>(*number);
  });
}

struct Variables {
  const char *rank, *size;
};

// The least that the size can be.
int ranks_of(const std::optional<Launcher>& launcher) {
  return launcher ? launcher->size.value_or(std::min(launcher->rank.value_or(0), INT_MAX - 1) + 1)
                  : 0;
}

std::optional<Launcher> read(Variables names) {
  Launcher found{nullptr, names.rank, names.size, number_in(names.rank, 0),
                 number_in(names.size, 1)};
  if (!found.rank && !found.size) return std::nullopt;
  found.variable = found.size ? names.size : names.rank;
  if (found.rank && found.size && *found.rank >= *found.size) {
    base::fail(ErrorCode::invalid_argument, "{} names no rank; ranks are numbered from 0",
               found.describe());
  }
  return found;
}

bool has_process_manager() { return any_set({"PMIX_RANK", "PMI_RANK", "PMI_FD", "PMI_PORT"}); }

std::optional<Launcher> slurm_step() {
  auto step = read({"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"});
  // A batch script is task 0 of all the job's tasks, yet runs alone.
  if (step && !step->size && (step->rank > 0 || any_set({"SLURM_STEP_ID", "SLURM_STEPID"}))) {
    const auto id = base::setting("SLURM_STEP_ID").value_or("0");
    const bool is_numbered = base::parse_unsigned(id).value_or(UINT64_MAX) <= INT_MAX;
    if (is_numbered) step = read({"SLURM_PROCID", "SLURM_NTASKS"});
  }
  // An interactive shell is a step of one task, and MPI may refuse to start in it.
  return ranks_of(step) > 1 ? step : std::nullopt;
}

std::optional<Launcher> with_mpi() {
  for (const Variables names : {Variables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                {"PMI_RANK", "PMI_SIZE"},
                                {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"}}) {
    if (base::setting(names.size)) return read(names);
  }
  // MPICH's, when its ranks are to call back on a port.
  if (base::setting("PMI_PORT") && base::setting("PMI_ID")) return read({"PMI_ID", nullptr});
  if (auto step = slurm_step()) return step;
  for (const char* rank : {"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID"}) {
    if (auto found = read({rank, nullptr})) return found;
  }
  return std::nullopt;
}

std::optional<Launcher> without_mpi() {
  std::optional<Launcher> largest;
  for (const Variables names : {Variables{"RANK", "WORLD_SIZE"},  // PyTorch's, and its imitators
                                {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"},
                                {"PADDLE_GLOBAL_RANK", "PADDLE_GLOBAL_SIZE"},
                                {"HOROVOD_RANK", "HOROVOD_SIZE"},
                                {"RANK_ID", "RANK_SIZE"},  // Ascend's scripts
                                {nullptr, "MS_WORKER_NUM"}}) {
    const auto found = read(names);
    if (ranks_of(found) > ranks_of(largest)) largest = found;
  }
  return largest;
}

}  // namespace

std::optional<Launcher> Launcher::find() {
  const auto mpi = with_mpi(), other = without_mpi();
  if (!other) return mpi;
  // mpirun or srun often starts one torchrun on each machine, which starts the real ranks. But a
  // script under mpirun may also just copy its rank and size to PyTorch's variables.
  const bool is_nested =
      any_set({"TORCHELASTIC_RUN_ID"}) || (ranks_of(other) > ranks_of(mpi) && (!mpi || mpi->size));
  if (mpi && !is_nested) {
    Launcher launcher = *mpi;
    if (!launcher.size && other->size > 1) {
      launcher.size = other->size;
      launcher.size_variable = other->size_variable;
    }
    return launcher;
  }
  if (ranks_of(other) == 1) return std::nullopt;
  base::fail(ErrorCode::unsupported,
             "world: {} says that this process is one of several ranks, but their launcher offers "
             "no MPI to reach them by; start them with mpirun or srun, or pass the id from "
             "Communicator::make_id to every rank's Communicator::join. For a rank on its own, use "
             "Communicator::local",
             other->describe());
}

void Launcher::check_mpi_can_start() const {
  if (!std::string_view(variable).starts_with("SLURM_") || has_process_manager()) return;
  base::fail(ErrorCode::unsupported,
             "world: srun started this process ({}) without MPI's start-up service; give srun "
             "--mpi=pmix, or the other choice of `srun --mpi=list` that your MPI takes",
             describe());
}

void Launcher::check_world(int mpi_rank, int mpi_size) const {
  // Where no size is given, the launcher may still say how many ranks this machine has.
  const int least = std::max(number_in("MPI_LOCALNRANKS", 1).value_or(1),
                             number_in("PALS_LOCAL_SIZE", 1).value_or(1));
  if (size ? *size == mpi_size : rank.value_or(0) < mpi_size && least <= mpi_size) return;
  base::fail(ErrorCode::unsupported,
             "world: the launcher says {}, but MPI sees rank {} of {}; use the launcher of the MPI "
             "that the plugin was built against, or give srun --mpi=pmix",
             describe(), mpi_rank, mpi_size);
}

std::string Launcher::describe() const {
  std::vector<std::string> parts;
  if (rank) parts.push_back(base::format("{}={}", rank_variable, *rank));
  if (size) parts.push_back(base::format("{}={}", size_variable, *size));
  return base::join(parts, " ");
}

}  // namespace oarlock::detail::collectives
