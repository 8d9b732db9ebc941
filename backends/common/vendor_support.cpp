#include "common/vendor_support.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include <oarlock/feature.hpp>

#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"

namespace oarlock::backend {
namespace {

std::uint64_t largest_span(const StoredGemm& gemm) {
  return std::max({gemm.c.span_bytes(), gemm.a.span_bytes(), gemm.b.span_bytes()});
}

}  // namespace

StatusMeaning meaning_of(std::span<const StatusMeaning> meanings, int status) {
  for (const StatusMeaning& meaning : meanings) {
    if (meaning.status == status) return meaning;
  }
  return {status, ErrorCode::vendor, "see the vendor's manual"};
}

void throw_status(const char* call, int status, const StatusMeaning& meaning,
                  std::string_view detail) {
  std::string message = base::format("{} failed with {} ({})", call, status, meaning.text);
  if (detail = base::trim(detail); !detail.empty()) message += base::format(": {}", detail);
  throw Error(meaning.code, message, status);
}

void refuse_if_hidden(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);
    if (value == nullptr) continue;
    const std::string_view list = base::unquote(value);
    if (!list.empty() && list.front() != '-') return;
    base::fail(ErrorCode::not_found,
               "{} is {}, which hides every device; unset it, or list the devices to use", variable,
               base::quoted(value));
  }
}

std::vector<std::string> folders_under(std::initializer_list<const char*> variables,
                                       std::string_view below) {
  std::vector<std::string> folders;
  for (const char* variable : variables) {
    if (const auto root = base::setting(variable)) {
      folders.push_back(base::format("{}/{}", *root, below));
    }
  }
  return folders;
}

base::DynamicLibrary open_beside(const std::string& folder, const base::LibrarySearch& search) {
  if (search.variable != nullptr && base::setting(search.variable)) {
    return base::DynamicLibrary::open(search);
  }
  for (const std::string& name : search.names) {
    const std::string path = base::format("{}/{}", folder, name);
    if (::access(path.c_str(), F_OK) == 0) return base::DynamicLibrary::open_file(path);
  }
  return base::DynamicLibrary::open(search);
}

OarlockVersion parse_version(std::string_view text) {
  std::int32_t numbers[3] = {-1, 0, 0};
  const std::vector<std::string_view> parts = base::split(text, ".-");
  for (std::size_t i = 0; i < std::min(parts.size(), std::size(numbers)); ++i) {
    const auto number = base::parse_unsigned(parts[i]);
    if (!number || *number > INT32_MAX) break;
    numbers[i] = static_cast<std::int32_t>(*number);
  }
  return {numbers[0], numbers[1], numbers[2]};
}

std::uint32_t period_of(const void* pattern, std::uint32_t bytes) {
  const auto* start = static_cast<const char*>(pattern);
  while (bytes > 1 && std::memcmp(start, start + bytes / 2, bytes / 2) == 0) bytes /= 2;
  return bytes;
}

StoredMatrix::StoredMatrix(const OarlockBackendMatrix* matrix, std::int64_t used_rows,
                           std::int64_t used_columns)
    : memory(matrix->memory),
      type(matrix->type),
      rows(matrix->transpose != 0 ? used_columns : used_rows),
      columns(matrix->transpose != 0 ? used_rows : used_columns),
      row_stride(rows == 1 ? columns : matrix->row_stride),
      element_bytes(static_cast<std::int64_t>(size_of(static_cast<DataType>(matrix->type)))),
      transpose(matrix->transpose != 0) {}

StoredMatrix::Tensor StoredMatrix::as_tensor(bool turned) const {
  const std::int64_t step = count == 1 ? rows * row_stride : batch_stride;
  if (turned) return {{count, columns, rows}, {step, 1, row_stride}};
  return {{count, rows, columns}, {step, row_stride, 1}};
}

StoredGemm::StoredGemm(const OarlockBackendGemm& gemm)
    : c(gemm.c, gemm.m, gemm.n),
      a(gemm.a, gemm.m, gemm.k),
      b(gemm.b, gemm.k, gemm.n),
      m(gemm.m),
      n(gemm.n),
      k(gemm.k),
      alpha(gemm.alpha),
      beta(gemm.beta),
      allow_reduced_precision(gemm.allow_reduced_precision != 0) {}

StoredGemm::StoredGemm(const OarlockBackendGemmBatch& batch) : StoredGemm(*batch.first) {
  c.batch_stride = batch.c_stride;
  a.batch_stride = batch.a_stride;
  b.batch_stride = batch.b_stride;
  for (StoredMatrix* side : {&c, &a, &b}) {
    if (side->batch_stride != 0) side->count = batch.count;
  }
}

bool StoredGemm::under_2gib() const { return largest_span(*this) < 2 * base::gib; }

void StoredGemm::require_under_2gib(std::string_view library) const {
  if (under_2gib()) return;
  base::fail(ErrorCode::unsupported,
             "a matrix spans {}, and {} takes less than 2 GiB; multiply in blocks",
             format_bytes(largest_span(*this)), library);
}

bool UniformGemm::describe(OarlockDataType c, OarlockDataType a, OarlockDataType b,
                           OarlockBackendGemmInfo* info) const {
  if (a != c || b != c || std::ranges::find(types, c) == types.end()) return false;
  info->provider = library;
  return true;
}

void UniformGemm::require(const OarlockBackendGemm& gemm) const {
  OarlockBackendGemmInfo unused{};
  if (describe(gemm.c->type, gemm.a->type, gemm.b->type, &unused)) return;
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const OarlockDataType type : types) names.emplace_back(name_of(type));
  base::fail(ErrorCode::unsupported,
             "{} has no gemm from {} to {} on this device; give all three matrices one of: {}",
             library, name_of(gemm.a->type), name_of(gemm.c->type), base::join(names));
}

std::string_view name_of(OarlockDataType type) { return to_string(static_cast<DataType>(type)); }

OarlockMemory workspace_of(const OarlockWork* work, std::uint64_t bytes) {
  OarlockMemory memory{};
  memory.struct_size = sizeof(memory);
  if (bytes != 0) pass_on(work->workspace(work, bytes, &memory));
  return memory;
}

void* handle_of(const OarlockWork* work, const char* library) {
  void* handle = nullptr;
  pass_on(work->handle(work, library, &handle));
  return handle;
}

}  // namespace oarlock::backend
