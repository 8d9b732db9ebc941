// A model's folder, in Hugging Face's layout. What goes wrong is a BadInput that names the file.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <oarlock/feature.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/bad_input.hpp"

namespace examples {

/// A JSON file such as config.json. The key "a/b" is the member b of the object a.
class Settings {
 public:
  static void read(const std::filesystem::path& file,
                   const std::function<void(const Settings&)>& use);

  /// As JSON: "null" if it is absent.
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] bool has(const std::string& key) const { return text(key) != "null"; }
  /// Throws Unsupported unless it is absent, null, or one of these, which are JSON.
  void require_one_of(const std::string& key, std::initializer_list<const char*> allowed) const;
  [[nodiscard]] int number(const std::string& key, int least, int most,
                           std::optional<int> if_null = {}) const;
  /// From one whole number, a list of them, or null.
  [[nodiscard]] std::vector<int> numbers(const std::string& key) const;
  [[nodiscard]] float positive(const std::string& key, float if_null) const;

 private:
  struct Parsed;
  explicit Settings(const Parsed& parsed) : parsed_(parsed) {}

  const Parsed& parsed_;
};

struct Tensor {
  oarlock::DataType type = oarlock::DataType::f32;  ///< f32, f16 or bf16.
  std::span<const std::byte> bytes{};               ///< At any alignment.

  [[nodiscard]] std::size_t count() const { return bytes.size() / size_of(type); }
  /// At most `most` elements, from `first` on.
  [[nodiscard]] Tensor part(std::size_t first, std::size_t most) const;
  [[nodiscard]] std::vector<float> widened() const;
};

/// model.safetensors, or the shards that model.safetensors.index.json lists, mapped into memory.
class TensorFiles {
 public:
  explicit TensorFiles(const std::filesystem::path& folder);

  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// It lasts as long as this object.
  [[nodiscard]] Tensor at(const std::string& name, const std::vector<std::size_t>& shape) const;
  [[noreturn]] void refuse(const std::string& problem) const;
  /// Takes what has been read so far out of the process's resident memory. It can be read again.
  void unload() const;

 private:
  struct Shard {
    std::filesystem::path path;
    std::shared_ptr<const void> storage;
    std::span<const std::byte> bytes;
    std::size_t data_start;
  };
  struct Entry {
    std::size_t shard;
    std::string type;
    std::vector<std::size_t> shape;
    std::uint64_t begin, end;
  };
  void add_shard(const std::filesystem::path& file);

  std::filesystem::path listing_;
  std::vector<Shard> shards_;
  std::map<std::string, Entry> entries_;
};

}  // namespace examples
