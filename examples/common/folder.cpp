#include "common/folder.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <set>

#include "common/files.hpp"
#include "common/half.hpp"

namespace examples {

using nlohmann::json;
using oarlock::DataType;
using std::to_string;
using std::filesystem::path;

namespace {

template <class Stored>
std::vector<float> widened_from(std::span<const std::byte> bytes) {
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (std::size_t index = 0; index < values.size(); ++index) {
    Stored stored;
    std::memcpy(&stored, &bytes[index * sizeof stored], sizeof stored);
    values[index] = static_cast<float>(stored);
  }
  return values;
}

std::string cut_short(std::uint64_t size, std::uint64_t start, std::uint64_t bytes) {
  return "it is cut short: it has " + to_string(size) + " bytes, and needs at least " +
         to_string(std::max(start + bytes, bytes));
}

}  // namespace

MappedFile::MappedFile(const path& file) {
  require(is_regular_file(file), "there is no such file");
  const std::size_t size = file_size(file);
  require(size != 0, "it is empty");
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw BadInput(std::strerror(errno));
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  require(start != MAP_FAILED, std::strerror(error));
  storage = {start, [size](void* mapped) { munmap(mapped, size); }};
  text = {static_cast<const char*>(start), size};
  if (file.extension() != ".safetensors" &&
      (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))) {
    throw Unsupported("it is UTF-16; save it as UTF-8");
  }
}

struct Settings::Parsed {
  [[nodiscard]] json at(const std::string& key) const {
    const json::json_pointer where('/' + key);
    return all.contains(where) ? all.at(where) : json();
  }
  [[nodiscard]] std::string must_be(const std::string& key, const std::string& wanted) const {
    return key + " is " + at(key).dump(-1, ' ', true).substr(0, 200) + ", and must be " + wanted;
  }

  json all;
};

void Settings::read(const path& file, const std::function<void(const Settings&)>& use) {
  read_file(file, [&](const MappedFile& mapped) {
    const Parsed parsed{.all = json::parse(mapped.text)};
    require(parsed.all.is_object(), "it is not a JSON object");
    use(Settings(parsed));
  });
}

std::string Settings::text(const std::string& key) const { return parsed_.at(key).dump(); }

void Settings::require_one_of(const std::string& key,
                              std::initializer_list<const char*> allowed) const {
  const json found = parsed_.at(key);
  std::string wanted;
  for (const char* one : allowed) {
    if (found.is_null() || found == json::parse(one)) return;
    wanted += (wanted.empty() ? "" : " or ") + std::string(one);
  }
  throw Unsupported(parsed_.must_be(key, wanted + " for this example"));
}

int Settings::number(const std::string& key, int least, int most,
                     std::optional<int> if_null) const {
  const json found = parsed_.at(key);
  if (found.is_null() && if_null) return *if_null;
  require(
      found.is_number_integer() && found >= least && found <= most,
      parsed_.must_be(key, "a whole number from " + to_string(least) + " to " + to_string(most)));
  return found.get<int>();
}

std::vector<int> Settings::numbers(const std::string& key) const {
  std::vector<int> all;
  for (const json& one : parsed_.at(key)) {  // which visits a lone number once
    require(one.is_number_integer() && one >= INT32_MIN && one <= INT32_MAX,
            parsed_.must_be(key, "a whole number or a list of them"));
    all.push_back(one.get<int>());
  }
  return all;
}

float Settings::positive(const std::string& key, float if_null) const {
  const json found = parsed_.at(key);
  if (found.is_null()) return if_null;
  require(found.is_number() && found > 0 && found < 1e38, parsed_.must_be(key, "a number above 0"));
  return found.get<float>();
}

Tensor Tensor::part(std::size_t first, std::size_t most) const {
  return {type,
          bytes.subspan(first * size_of(type), std::min(most, count() - first) * size_of(type))};
}

std::vector<float> Tensor::widened() const {
  return type == DataType::bf16  ? widened_from<Bf16>(bytes)
         : type == DataType::f16 ? widened_from<F16>(bytes)
                                 : widened_from<float>(bytes);
}

TensorFiles::TensorFiles(const path& folder) : listing_(folder / "model.safetensors") {
  const path index = folder / "model.safetensors.index.json";
  if (exists(listing_) || !exists(index)) {
    add_shard(listing_);
    return;
  }
  listing_ = index;
  std::set<std::string> files;
  read_file(index, [&](const MappedFile& file) {
    const json listed = json::parse(file.text);
    for (const json& name : listed.at("weight_map")) files.insert(name.get<std::string>());
  });
  for (const std::string& file : files) add_shard(folder / file);
}

// The format: a little-endian 64-bit length, that much JSON, then the tensors' bytes.
void TensorFiles::add_shard(const path& file) {
  read_file(file, [&](const MappedFile& mapped) {
    const std::string_view text = mapped.text;
    std::uint64_t length = 0;
    require(text.size() > sizeof length && text[sizeof length] == '{',
            "it is not a safetensors file");
    std::memcpy(&length, text.data(), sizeof length);
    require(length <= text.size() - sizeof length, cut_short(text.size(), sizeof length, length));
    const json header = json::parse(text.substr(sizeof length, length));
    for (const auto& [name, tensor] : header.items()) {
      if (name == "__metadata__") continue;
      const json& offsets = tensor.at("data_offsets");
      require(!contains(name), "another shard has " + name + " too");
      entries_[name] = {shards_.size(), tensor.at("dtype").get<std::string>(),
                        tensor.at("shape").get<std::vector<std::size_t>>(),
                        offsets.at(0).get<std::uint64_t>(), offsets.at(1).get<std::uint64_t>()};
    }
    shards_.push_back(
        {file, mapped.storage, std::as_bytes(std::span(text)), sizeof length + length});
  });
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

Tensor TensorFiles::at(const std::string& name, const std::vector<std::size_t>& shape) const {
  if (!contains(name)) refuse("it has no tensor " + name);
  const Entry& entry = entries_.at(name);
  const Shard& shard = shards_[entry.shard];
  if (entry.type != "F32" && entry.type != "F16" && entry.type != "BF16") {
    blame(shard.path, name + " is \"" + entry.type + "\", not F32, F16 or BF16");
  }
  if (entry.shape != shape) {
    blame(shard.path, name + " has shape " + json(entry.shape).dump() +
                          ", but config.json implies " + json(shape).dump());
  }
  const DataType type = entry.type == "F32"   ? DataType::f32
                        : entry.type == "F16" ? DataType::f16
                                              : DataType::bf16;
  std::size_t bytes = size_of(type);
  for (const std::size_t side : shape) bytes *= side;
  if (entry.begin > entry.end || entry.end - entry.begin != bytes) {
    blame(shard.path, name + " lies at [" + to_string(entry.begin) + ',' + to_string(entry.end) +
                          "], but takes " + to_string(bytes) + " bytes");
  }
  if (entry.end > shard.bytes.size() - shard.data_start) {
    blame(shard.path, cut_short(shard.bytes.size(), shard.data_start, entry.end));
  }
  return {type, shard.bytes.subspan(shard.data_start + entry.begin, bytes)};
}

void TensorFiles::refuse(const std::string& problem) const { blame(listing_, problem); }

void TensorFiles::unload() const {
  for (const Shard& shard : shards_) {
    madvise(const_cast<std::byte*>(shard.bytes.data()), shard.bytes.size(), MADV_DONTNEED);
  }
}

}  // namespace examples
