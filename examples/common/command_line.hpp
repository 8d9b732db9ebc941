// The options and the output that the language models share.
#pragma once

#include <functional>
#include <oarlock/device.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/bad_input.hpp"

namespace examples {

inline constexpr const char* default_prompt = "Once upon a time";

struct CommonOptions {
  std::optional<std::string> prompt, device, model;
  int tokens = 32, threads = 0;
  bool random_weights = false, ids = false, help = false;
};

struct Option {
  const char* name;
  bool takes_value;
  std::function<void(const char* value)> apply;
};

/// Takes the common options, and an example's `own`.
void parse_options(int count, char** words, CommonOptions& into, std::vector<Option> own = {});
int count_in(const std::string& flag, std::string_view text);

/// May fork, so call it before anything starts a thread or opens a device.
oarlock::Device choose_device(const CommonOptions& options);
/// Whether its kernels are host code, as opposed to CUDA or OpenCL. Refuses any other device.
bool runs_host_kernels(oarlock::Device device);
void check_length(std::size_t prompt, int tokens, int context);

/// To standard output, at once.
void print(const std::string& text);
/// "1 2 3".
std::string numbers_of(const std::vector<int>& ids);

/// Reports what `body` throws. The status is 2 for BadInput, and 1 for any other failure.
int exit_status_of(const char* program, const std::function<void()>& body);

}  // namespace examples
