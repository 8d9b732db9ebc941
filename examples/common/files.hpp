// What the readers of a model's files share.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>

#include "common/bad_input.hpp"

namespace examples {

struct MappedFile {
  explicit MappedFile(const std::filesystem::path& file);

  std::shared_ptr<const void> storage;
  std::string_view text;
};

[[noreturn]] inline void blame(const std::filesystem::path& file, const std::string& problem) {
  throw BadInput(file.string() + ": " + problem +
                 "; download the model again, or give --model another folder");
}

/// Whatever goes wrong in `read` becomes an error that names the file.
template <class Read>
void read_file(const std::filesystem::path& file, Read read) {
  try {
    read(MappedFile(file));
  } catch (const Unsupported& error) {
    throw BadInput(file.string() + ": " + error.what());
  } catch (const std::exception& error) {
    blame(file, error.what());
  }
}

}  // namespace examples
