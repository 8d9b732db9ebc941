#include "cuda/compiler.hpp"

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "base/format.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cuda/installation.hpp"
#include "cuda/libraries.hpp"

namespace oarlock::backend::cuda {
namespace {

bool chooses_architecture(std::string_view flag) {
  return flag.starts_with("-arch") || flag.starts_with("--gpu-architecture");
}

std::string architecture_flag(const Nvrtc& api, int architecture) {
  int count = 0;
  api.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  api.nvrtcGetSupportedArchs(known.data());
  int nearest = 0;
  for (const int candidate : known) {
    if (candidate <= architecture) nearest = std::max(nearest, candidate);
  }
  if (nearest == 0) {
    base::fail(ErrorCode::unsupported,
               "the NVRTC in {} no longer compiles for sm_{}; set OARLOCK_NVRTC_LIBRARY to an "
               "older release",
               api.folder, architecture);
  }
  return base::format("-arch={}_{}", nearest == architecture ? "sm" : "compute", nearest);
}

template <class GetSize, class Get>
std::string output_of(void* program, const GetSize& get_size, const Get& get) {
  std::size_t bytes = 0;
  get_size(program, &bytes);
  std::string output(bytes, '\0');
  if (bytes != 0) get(program, output.data());
  return output;
}

}  // namespace

std::string compile(const char* source, std::span<const char* const> user_flags, int architecture) {
  const Nvrtc& api = nvrtc();
  std::vector<std::string> own_flags;
  if (std::none_of(user_flags.begin(), user_flags.end(), chooses_architecture)) {
    own_flags.push_back(architecture_flag(api, architecture));
  }
  // NVRTC does not look for the headers that were installed with it.
  for (const std::string& folder : header_folders(api.folder, api.major)) {
    own_flags.push_back("-I" + folder);
  }
  std::vector<const char*> flags(user_flags.begin(), user_flags.end());
  for (const std::string& flag : own_flags) flags.push_back(flag.c_str());

  void* program = nullptr;
  api.nvrtcCreateProgram(&program, source, "program.cu", 0, nullptr, nullptr);
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, api.nvrtcDestroyProgram.function);
  const int status =
      api.nvrtcCompileProgram.unchecked(program, static_cast<int>(flags.size()), flags.data());
  const std::string raw_log =
      output_of(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  const std::string_view log = base::trim(raw_log.c_str());
  if (status != 0 && !log.empty()) {
    const bool bad_input =
        status == NVRTC_ERROR_COMPILATION || status == NVRTC_ERROR_INVALID_OPTION;
    throw Error(bad_input ? ErrorCode::invalid_argument : ErrorCode::vendor,
                base::format("the program does not compile:\n{}", log), status);
  }
  api.nvrtcCompileProgram.check(status);
  if (!log.empty()) base::log(LogLevel::info, "NVRTC: {}", log);

  std::string image = output_of(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  return image.empty() ? output_of(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX) : image;
}

}  // namespace oarlock::backend::cuda
