#pragma once

#include <array>
#include <memory>
#include <vector>

#include "common/host_product.hpp"
#include "cpu/gemm/onednn_abi.hpp"

namespace oarlock::backend::cpu::dnnl {

using Owned = std::unique_ptr<void, Api::Destroy>;

/// Null if `create` fails.
template <class Create, class... Args>
Owned make(Api::Destroy destroy, Create create, Args... args) {
  void* object = nullptr;
  return {create(&object, args...) == success ? object : nullptr, destroy};
}

/// Batch, rows and columns, in elements.
struct Layout {
  std::array<std::int64_t, 3> sizes, strides;
  int type;

  bool operator==(const Layout&) const = default;
  /// Its kernels hold offsets in 32 bits.
  [[nodiscard]] bool fits() const;
};

using Layouts = std::array<Layout, 3>;  ///< Of a, b and c.

Layouts layouts_of(const HostBatch& batch);

/// oneDNN's matmul primitive, with all that one thread needs to run it.
class Matmul {
 public:
  Matmul(const Api& api, void* engine, const void* attributes, const Layouts& layouts);

  /// False if oneDNN has no fast kernels for these layouts.
  [[nodiscard]] bool usable() const { return primitive_ != nullptr; }
  /// False if it fails. Older releases refuse some strides only now.
  [[nodiscard]] bool run(const HostProduct& first, std::byte* scratchpad) const;

  const Layouts layouts;
  std::size_t scratchpad_bytes = 0;

 private:
  [[nodiscard]] int argument_count() const { return scratchpad_bytes != 0 ? 4 : 3; }
  void* keep(Owned object) { return objects_.emplace_back(std::move(object)).get(); }
  const void* describe(const Layout& layout, MemoryDescriptor2& held);
  const void* describe_matmul(void* engine, const void* attributes,
                              const std::array<const void*, 4>& sides);
  [[nodiscard]] bool has_fast_kernels(const void* descriptor) const;

  const Api& api_;
  std::vector<Owned> objects_;
  std::array<Argument, 4> arguments_{{{arg_source, nullptr},
                                      {arg_weights, nullptr},
                                      {arg_destination, nullptr},
                                      {arg_scratchpad, nullptr}}};
  void *stream_ = nullptr, *primitive_ = nullptr;
};

}  // namespace oarlock::backend::cpu::dnnl
