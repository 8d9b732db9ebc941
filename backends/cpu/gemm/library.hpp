#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <oarlock/constants.h>

#include "base/dynamic_library.hpp"
#include "common/host_product.hpp"
#include "cpu/gemm/processor.hpp"

namespace oarlock::backend::cpu {

/// A library that multiplies on the thread that calls it, and leaves the program's thread settings
/// as they are.
class GemmLibrary {
 public:
  GemmLibrary(std::string_view name, OarlockVersion version, std::string title)
      : name(name), version(version), title(std::move(title)) {}
  GemmLibrary(const GemmLibrary&) = delete;
  GemmLibrary& operator=(const GemmLibrary&) = delete;
  virtual ~GemmLibrary() = default;

  /// From how many rows and columns it is the better way for two inputs of this type, if ever.
  [[nodiscard]] virtual std::optional<std::int64_t> least_side(DataType input) const = 0;
  /// For plain products. False, with anything in c, if it has no fast and right way for these.
  [[nodiscard]] virtual bool multiply(const HostBatch& batch) const = 0;

  const std::string_view name;  ///< For Device::library_version; may be empty.
  const OarlockVersion version;
  const std::string title;  ///< For people.
};

/// Elsewhere its usual builds have only plain loops.
bool onednn_serves(const Processor& processor);

/// These throw ErrorCode::not_found for a file that is no such library, and ErrorCode::unsupported,
/// saying why, for one that should be passed over.
std::unique_ptr<GemmLibrary> use_onednn(const base::DynamicLibrary& file,
                                        const Processor& processor);
std::unique_ptr<GemmLibrary> use_cblas(const base::DynamicLibrary& file,
                                       const Processor& processor);

/// The process's library: the file that OARLOCK_CPU_LIBRARY names, or else any oneDNN.
struct LoadedLibrary {
  /// Loads it on first use.
  static const LoadedLibrary& get();
  LoadedLibrary();
  /// Whether the user has chosen the file. Only then can there be a problem.
  static bool is_named();

  std::unique_ptr<GemmLibrary> library;  ///< Null if there is none worth using.
  std::string problem;                   ///< Why the named file is of no use.
};

/// Brackets a call into a library. It holds fork back, so that a child never inherits a lock that
/// the library took for us.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

}  // namespace oarlock::backend::cpu
