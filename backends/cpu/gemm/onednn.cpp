// oneDNN, kept on the calling thread, and used only for what it does well.
#include <dlfcn.h>

#include <array>
#include <list>
#include <mutex>
#include <set>
#include <tuple>

#include "base/process.hpp"
#include "common/host_pages.hpp"
#include "cpu/gemm/library.hpp"
#include "cpu/gemm/onednn_matmul.hpp"

namespace oarlock::backend::cpu {
namespace {

using dnnl::Layouts;
using dnnl::make;
using dnnl::Matmul;

dnnl::Api bind_onednn(const base::DynamicLibrary& file) {
  dnnl::Api api{};
#define OARLOCK_REQUIRE(name) file.require(api.name, {"dnnl_" #name})
  OARLOCK_REQUIRE(version);
  const int major = api.version()->major, minor = api.version()->minor;
  if (major == 2 && minor >= 6) {
    OARLOCK_REQUIRE(memory_desc_init_by_strides);
    OARLOCK_REQUIRE(matmul_desc_init);
    OARLOCK_REQUIRE(primitive_desc_create);
  } else if (major == 3) {
    OARLOCK_REQUIRE(memory_desc_create_with_strides);
    OARLOCK_REQUIRE(memory_desc_destroy);
    OARLOCK_REQUIRE(matmul_primitive_desc_create);
  } else {
    base::fail(ErrorCode::unsupported, "{} is oneDNN {}.{}; install one from 2.6 to 3", file.path(),
               major, minor);
  }
  OARLOCK_REQUIRE(get_effective_cpu_isa);
  OARLOCK_REQUIRE(engine_create);
  OARLOCK_REQUIRE(engine_destroy);
  OARLOCK_REQUIRE(stream_create);
  OARLOCK_REQUIRE(stream_wait);
  OARLOCK_REQUIRE(stream_destroy);
  OARLOCK_REQUIRE(primitive_attr_create);
  OARLOCK_REQUIRE(primitive_attr_set_scratchpad_mode);
  OARLOCK_REQUIRE(primitive_attr_set_fpmath_mode);
  OARLOCK_REQUIRE(primitive_attr_destroy);
  OARLOCK_REQUIRE(primitive_desc_query);
  OARLOCK_REQUIRE(primitive_desc_query_md);
  OARLOCK_REQUIRE(primitive_desc_destroy);
  OARLOCK_REQUIRE(primitive_create);
  OARLOCK_REQUIRE(primitive_execute);
  OARLOCK_REQUIRE(primitive_destroy);
  OARLOCK_REQUIRE(memory_desc_get_size);
  OARLOCK_REQUIRE(memory_create);
  OARLOCK_REQUIRE(memory_set_data_handle);
  OARLOCK_REQUIRE(memory_destroy);
#undef OARLOCK_REQUIRE
  return api;
}

struct OpenMp {
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
};

/// The library's own OpenMP, and any that the loader would have preferred to it.
std::array<OpenMp, 2> openmp_of(const base::DynamicLibrary& file) {
  OpenMp own;
  file.bind(own.get_max_threads, {"omp_get_max_threads"});
  file.bind(own.set_num_threads, {"omp_set_num_threads"});
  const OpenMp global{
      reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "omp_get_max_threads")),
      reinterpret_cast<void (*)(int)>(::dlsym(RTLD_DEFAULT, "omp_set_num_threads"))};
  return {own, global.set_num_threads != own.set_num_threads ? global : OpenMp{}};
}

/// OpenMP's thread count belongs to the calling thread, so no other sees it change.
class OnThisThread {
 public:
  explicit OnThisThread(OpenMp runtime) : runtime_(runtime) {
    if (runtime.get_max_threads == nullptr || runtime.set_num_threads == nullptr) return;
    before_ = runtime.get_max_threads();
    if (before_ != 1) runtime.set_num_threads(1);
  }
  OnThisThread(const OnThisThread&) = delete;
  OnThisThread& operator=(const OnThisThread&) = delete;
  ~OnThisThread() {
    if (before_ != 1) runtime_.set_num_threads(before_);
  }

 private:
  const OpenMp runtime_;
  int before_ = 1;
};

/// What one thread at a time works with. A primitive takes milliseconds to make, so the latest
/// stay.
class Desk {
 public:
  Desk() = default;
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;
  ~Desk() { give_back_pages(scratchpad_, scratchpad_bytes_); }

  const Matmul& matmul(const dnnl::Api& api, void* engine, const void* attributes,
                       const Layouts& layouts, std::mutex& making) {
    const auto found = std::find_if(latest_.begin(), latest_.end(),
                                    [&](const Matmul& one) { return one.layouts == layouts; });
    if (found != latest_.end()) {
      latest_.splice(latest_.begin(), latest_, found);
    } else {
      // Threads mostly want the same one, and wait for each other inside oneDNN anyway. There,
      // ThreadSanitizer cannot see them do so, and reports races.
      const std::lock_guard lock(making);
      if (latest_.size() == most_primitives) latest_.pop_back();
      latest_.emplace_front(api, engine, attributes, layouts);
    }
    return latest_.front();
  }

  std::byte* scratchpad(std::size_t bytes) {
    if (bytes <= scratchpad_bytes_) return scratchpad_;
    bytes = base::round_up(bytes, huge_page_bytes);
    std::byte* larger = take_huge_pages(bytes, PROT_READ | PROT_WRITE);
    if (larger == nullptr) throw std::bad_alloc();
    give_back_pages(std::exchange(scratchpad_, larger), std::exchange(scratchpad_bytes_, bytes));
    return larger;
  }

 private:
  static constexpr std::size_t most_primitives = 64;

  std::list<Matmul> latest_;
  std::byte* scratchpad_ = nullptr;
  std::size_t scratchpad_bytes_ = 0;
};

/// It passes integer sums through f32, which changes those above 2^24.
bool is_surely_exact(const HostBatch& batch) {
  constexpr std::uint32_t limit = 1 << 24, largest_term = 1 << 14;
  const HostProduct& first = batch.first;
  if (first.c.type != DataType::i32 || first.k <= limit / largest_term) return true;
  using Lanes [[gnu::vector_size(16)]] = std::uint32_t;
  Lanes seen{};  // sums in [1 - limit, limit - 1] leave its top bits clear
  for (std::int64_t index = 0; index < batch.count; ++index) {
    for (std::int64_t row = 0; row < first.m; ++row) {
      const std::byte* sums = first.c.at(row, 0) + index * batch.c_step;
      const auto note = [&](std::int64_t column, std::int64_t count) {
        Lanes next{};
        std::memcpy(&next, sums + column * 4, count * 4);
        seen |= (next + limit) | (limit - next);
      };
      std::int64_t column = 0;
      for (; column + 4 <= first.n; column += 4) note(column, 4);
      note(column, first.n - column);
    }
  }
  return (seen[0] | seen[1] | seen[2] | seen[3]) < 2 * limit;
}

int widest_isa([[maybe_unused]] const Processor& processor) {
#ifdef __x86_64__
  if (processor.kernels == &avx512_kernels) return dnnl::isa_avx512;
  if (processor.kernels == &avx2_kernels) return dnnl::isa_avx2;
#endif
  return 0;
}

/// All that may lead oneDNN to code that it has not run before.
using Kind = std::tuple<int, int, bool, bool, bool, bool, bool>;

Kind kind_of(const Layouts& layouts, bool done) {
  const auto& [a, b, c] = layouts;
  const bool dense = std::ranges::all_of(layouts, [](const dnnl::Layout& one) {
    return one.strides[1] == one.sizes[2] || one.strides[2] == one.sizes[1];
  });
  return {a.type, c.type, a.strides[2] == 1, b.strides[2] == 1, c.sizes[0] == 1, dense, done};
}

class OneDnn final : public GemmLibrary {
 public:
  OneDnn(const base::DynamicLibrary& file, const dnnl::Api& api, const Processor& processor)
      : GemmLibrary("onednn", {api.version()->major, api.version()->minor, api.version()->patch},
                    base::format("oneDNN {}.{}.{}", api.version()->major, api.version()->minor,
                                 api.version()->patch)),
        api_(api),
        openmp_(openmp_of(file)),
        isa_(api.get_effective_cpu_isa()),
        engine_(nullptr, api.engine_destroy),
        attributes_(make(api.primitive_attr_destroy, api.primitive_attr_create)) {
    const unsigned runtime = api.version()->cpu_runtime;
    if (runtime != dnnl::runtime_sequential && runtime != dnnl::runtime_openmp) {
      base::fail(ErrorCode::unsupported,
                 "{} would not stay on the stream's threads; install a build for OpenMP", title);
    }
    if (!onednn_serves(processor) || !uses(widest_isa(processor))) {
      base::fail(ErrorCode::unsupported, "{} does not use this processor's widest vectors", title);
    }
    engine_ = make(api.engine_destroy, api.engine_create, dnnl::engine_cpu, 0);
    // Strict, since a variable of oneDNN's could otherwise have f32 rounded to bf16.
    if (!engine_ || !attributes_ ||
        api.primitive_attr_set_scratchpad_mode(attributes_.get(), dnnl::scratchpad_from_user) !=
            0 ||
        api.primitive_attr_set_fpmath_mode(attributes_.get(), dnnl::math_strict) != 0) {
      base::fail(ErrorCode::unsupported, "{} did not start", title);
    }
    // So that its main statics exist before any work is queued.
    constexpr std::int64_t side = 2;
    float values[2][side * side] = {};
    const auto matrix = [&](int index) {
      return HostMatrix::row_major(reinterpret_cast<std::byte*>(values[index]), DataType::f32,
                                   side);
    };
    static_cast<void>(run({{matrix(0), matrix(1), matrix(1), side, side, side, 1, 0}}));
  }

  // With vectors alone it draws level with our kernels only once packing b is a small share of the
  // work. Tiles are several times faster than any vectors.
  std::optional<std::int64_t> least_side(DataType input) const override {
    const std::int64_t with_vectors = 512, with_tiles = 12;
    const bool narrow = input == DataType::bf16 || input == DataType::i8;
    if (input == DataType::f16 ? uses(dnnl::isa_amx_f16) : narrow && uses(dnnl::isa_amx)) {
      return with_tiles;
    }
    // With vectors, its i8 is no faster than ours.
    const bool served =
        input == DataType::f32 || (input == DataType::bf16 && uses(dnnl::isa_avx512_bf16));
    return served ? std::optional(with_vectors) : std::nullopt;
  }

  bool multiply(const HostBatch& batch) const override {
    // Before VNNI, its sums of i8 saturate.
    if (batch.first.a.type == DataType::i8 && !uses(dnnl::isa_avx512_vnni)) return false;
    const NoFork no_fork;
    return run(batch) && is_surely_exact(batch);
  }

 private:
  bool run(const HostBatch& batch) const {
    const Layouts layouts = dnnl::layouts_of(batch);
    if (!std::ranges::all_of(layouts, &dnnl::Layout::fits)) return false;
    const OnThisThread own(openmp_[0]), global(openmp_[1]);
    std::list<Desk> held = take_desk();
    const Matmul& matmul =
        held.front().matmul(api_, engine_.get(), attributes_.get(), layouts, making_);
    const bool done = matmul.usable() &&
                      matmul.run(batch.first, held.front().scratchpad(matmul.scratchpad_bytes));
    std::unique_lock lock(mutex_);
    desks_.splice(desks_.begin(), held);
    const bool first_of_its_kind = kinds_run_.insert(kind_of(layouts, done)).second;
    lock.unlock();
    // oneDNN makes its statics as it first needs them, and at exit our threads must stop before
    // those are destroyed.
    if (first_of_its_kind) base::arm_exit_hook();
    return done;
  }

  [[nodiscard]] bool uses(int isa) const { return (isa_ & isa) == isa; }

  std::list<Desk> take_desk() const {
    std::list<Desk> one;
    if (const std::lock_guard lock(mutex_); !desks_.empty()) {
      one.splice(one.begin(), desks_, desks_.begin());
    }
    if (one.empty()) one.emplace_back();
    return one;
  }

  const dnnl::Api api_;
  const std::array<OpenMp, 2> openmp_;
  const int isa_;
  dnnl::Owned engine_, attributes_;
  mutable std::mutex making_, mutex_;
  mutable std::set<Kind> kinds_run_;
  mutable std::list<Desk> desks_;  // those that no thread holds
};

}  // namespace

bool onednn_serves(const Processor& processor) { return widest_isa(processor) != 0; }

std::unique_ptr<GemmLibrary> use_onednn(const base::DynamicLibrary& file,
                                        const Processor& processor) {
  return std::make_unique<OneDnn>(file, bind_onednn(file), processor);
}

}  // namespace oarlock::backend::cpu
