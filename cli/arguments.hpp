#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <oarlock/device.hpp>

namespace oarlock::cli {

/// What the user gave a command, by the names of its options. A malformed value throws an Error
/// that names the option.
class Arguments {
 public:
  Arguments(std::map<std::string, std::string> values, std::vector<std::string> rest)
      : values_(std::move(values)), rest_(std::move(rest)) {}

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] std::optional<std::string> text(const std::string& name) const;
  [[nodiscard]] std::optional<int> integer(const std::string& name, int least, int most) const;
  [[nodiscard]] std::optional<std::uint64_t> bytes(const std::string& name) const;
  /// The one that --device names, else the default device.
  [[nodiscard]] Device device() const;
  [[nodiscard]] const std::vector<std::string>& rest() const { return rest_; }

 private:
  std::map<std::string, std::string> values_;
  std::vector<std::string> rest_;
};

}  // namespace oarlock::cli
