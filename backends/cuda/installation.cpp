#include "cuda/installation.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/format.hpp"
#include "base/packages.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "common/vendor_support.hpp"
#include "cuda/driver.hpp"

namespace oarlock::backend::cuda {
namespace {

/// From this release on, the toolkit's wheels share one folder, such as nvidia/cu13.
constexpr int first_shared_release = 13;

bool is_readable(const std::string& path) { return ::access(path.c_str(), R_OK) == 0; }

bool is_loaded(const std::string& name) {
  return ::dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

std::vector<std::string> toolkit_folders(std::string_view below) {
  auto folders = folders_under({"CUDA_HOME", "CUDA_PATH"}, below);
  folders.push_back(base::format("/usr/local/cuda/{}", below));
  return folders;
}

struct WheelFile {
  std::string folder, name;
};

std::optional<WheelFile> find_in_wheels(const ToolkitLibrary& library) {
  std::vector<std::string> packages;
  for (int major = driver.version / 1000; major >= first_shared_release; --major) {
    packages.push_back(base::format("cu{}", major));
  }
  packages.emplace_back(library.package);
  for (const std::string& root : base::package_folders()) {
    for (const std::string& name : library.names) {
      for (const std::string& package : packages) {
        std::string folder = base::format("{}/nvidia/{}/lib", root, package);
        if (is_readable(base::format("{}/{}", folder, name))) return {{std::move(folder), name}};
      }
    }
  }
  return std::nullopt;
}

base::DynamicLibrary open_in_wheel(const ToolkitLibrary& library, const WheelFile& file) {
  if (library.companion != nullptr) {  // or the loader might prefer one on LD_LIBRARY_PATH
    const std::string name = library.companion + file.name.substr(file.name.find('.'));
    const std::string path = base::format("{}/{}", file.folder, name);
    if (!is_loaded(name)) ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  try {
    return base::DynamicLibrary::open_file(base::format("{}/{}", file.folder, file.name));
  } catch (const Error& error) {
    base::fail(error.code(), "{}; reinstall that wheel, or set {} to another {}", error.what(),
               library.variable, library.product);
  }
}

std::string remedy_for(const ToolkitLibrary& library) {
  const int major = driver.version / 1000;
  std::string wheel = base::format("nvidia-{}", library.package);
  std::ranges::replace(wheel, '_', '-');
  wheel += library.wheel_names_release || major < first_shared_release
               ? base::format("-cu{}", major)
               : base::format("~={}.0", major);
  return base::format("install {} (for Python, pip install {})", library.product, wheel);
}

base::DynamicLibrary open_best(const ToolkitLibrary& library) {
  if (!base::setting(library.variable) && std::ranges::none_of(library.names, is_loaded)) {
    if (const auto file = find_in_wheels(library)) return open_in_wheel(library, *file);
  }
  return base::DynamicLibrary::open(
      {library.variable, library.names, toolkit_folders("lib64"), remedy_for(library)});
}

}  // namespace

base::DynamicLibrary open_toolkit_library(const ToolkitLibrary& library) {
  auto opened = open_best(library);
  base::arm_exit_hook();
  return opened;
}

std::vector<std::string> header_folders(const std::string& nvrtc_folder, int nvrtc_major) {
  std::vector<std::string> candidates{nvrtc_folder + "/../include"};
  std::vector<std::string> wheels{nvrtc_folder + "/../.."};
  for (const std::string& root : base::package_folders()) wheels.push_back(root + "/nvidia");
  for (const std::string& root : wheels) {
    if (nvrtc_major >= first_shared_release) {
      candidates.push_back(base::format("{}/cu{}/include", root, nvrtc_major));
      continue;
    }
    for (const char* package : {"cuda_runtime", "cuda_cccl", "cuda_nvcc"}) {
      candidates.push_back(base::format("{}/{}/include", root, package));
    }
  }
  for (std::string& folder : toolkit_folders("include")) candidates.push_back(std::move(folder));

  // Three groups of headers come in wheels of their own. Each is taken from the first that has it.
  std::vector<const char*> missing{"/cuda_fp16.h", "/cuda/std", "/crt/mma.h"};
  std::vector<std::string> folders;
  for (const std::string& candidate : candidates) {
    for (const std::string& folder : {candidate, candidate + "/cccl"}) {
      const auto is_here = [&](const char* header) { return is_readable(folder + header); };
      if (std::erase_if(missing, is_here) != 0) folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace oarlock::backend::cuda
