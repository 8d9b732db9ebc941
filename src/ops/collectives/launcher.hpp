#pragma once

#include <optional>
#include <string>

namespace oarlock::detail::collectives {

/// What a launcher left in the environment.
struct Launcher {
  /// Nullopt if none started this process, or one without MPI started it alone. Throws
  /// ErrorCode::unsupported if MPI cannot reach the other ranks.
  static std::optional<Launcher> find();

  /// Throws ErrorCode::unsupported where MPI_Init would abort the process.
  void check_mpi_can_start() const;
  /// Throws ErrorCode::unsupported unless MPI sees the ranks that were started.
  void check_world(int mpi_rank, int mpi_size) const;
  /// `RANK=1 WORLD_SIZE=2`.
  [[nodiscard]] std::string describe() const;

  const char* variable = nullptr;  ///< One of these two that is set.
  const char *rank_variable = nullptr, *size_variable = nullptr;
  std::optional<int> rank, size;
};

}  // namespace oarlock::detail::collectives
