// What the readers of a model's files share.
#pragma once

#include <nlohmann/json.hpp>

#include "checkpoint.hpp"

namespace gpt2 {

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw BadInput(otherwise);
}

/// The file is sound, but asks for something that this example does not do.
struct Unsupported : BadInput {
  using BadInput::BadInput;
};

struct MappedFile {
  explicit MappedFile(const std::filesystem::path& file);

  std::shared_ptr<const void> storage;
  std::string_view text;
};

/// Whatever goes wrong in `read` becomes an error that names the file.
template <class Read>
void read_file(const std::filesystem::path& file, Read read) {
  try {
    read(MappedFile(file));
  } catch (const Unsupported& error) {
    throw BadInput(file.string() + ": " + error.what());
  } catch (const std::exception& error) {
    throw BadInput(file.string() + ": " + error.what() +
                   "; download the model again, or give --model a GPT-2 model's folder");
  }
}

Vocabulary read_vocabulary(const std::filesystem::path& folder, const Config& config);

}  // namespace gpt2
