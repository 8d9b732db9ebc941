// methods_test kernels|onednn COUNT: seeded random products beside a plain loop, bit for bit. The
// kernels run for every instruction set that this processor has, and oneDNN at any size.
#include <cstdio>
#include <random>
#include <set>
#include <vector>

#include "base/half.hpp"
#include "common/host_pages.hpp"
#include "cpu/gemm/method.hpp"

namespace oarlock::backend::cpu {
namespace {

using enum oarlock::DataType;
using Random = std::minstd_rand;

template <class Items>
auto one_of(Random& random, const Items& items) {
  return *(std::begin(items) + random() % std::size(items));
}
template <class Item>
Item one_of(Random& random, std::initializer_list<Item> items) {
  return *(items.begin() + random() % items.size());
}

void put(std::byte* at, DataType type, std::int64_t value) {
  const auto as = [&]<class Stored>(Stored stored) { std::memcpy(at, &stored, sizeof stored); };
  if (type == f64) return as(static_cast<double>(value));
  if (type == f32) return as(static_cast<float>(value));
  if (type == f16) return as(base::narrow<base::F16>(static_cast<float>(value)));
  if (type == bf16) return as(base::narrow<base::Bf16>(static_cast<float>(value)));
  type == i8 ? as(static_cast<std::int8_t>(value)) : as(static_cast<std::int32_t>(value));
}

/// A batch of matrices of whole numbers, with NaN in the gaps, that starts or ends at a page which
/// cannot be touched.
class Operand {
 public:
  Operand(Random& random, DataType type, std::int64_t count, std::int64_t rows,
          std::int64_t columns, bool transposed, bool dense)
      : values(count * rows * columns), rows_(rows), columns_(columns) {
    if (transposed) std::swap(rows, columns);
    const bool side_by_side = !dense && random() % 2 == 0;
    const std::int64_t width = side_by_side ? count * columns : columns;
    const bool aliasing = random() % 4 == 0 && rows < 200;
    matrix = HostMatrix::row_major(nullptr, type,
                                   dense      ? width
                                   : aliasing ? divide_up(width, 4096) * 4096
                                              : width + 3);
    const std::int64_t row_bytes = columns * matrix.element_bytes;
    step = count == 1 ? 0 : side_by_side ? row_bytes : rows * matrix.row_step;
    bytes_ = (count - 1) * step + (rows - 1) * matrix.row_step + row_bytes;
    const std::uint64_t page = system_page_bytes(), usable = base::round_up(bytes_, page);
    pages_ = take_pages(mapped_ = usable + 2 * page, PROT_NONE);
    ::mprotect(pages_ + page, usable, PROT_READ | PROT_WRITE);
    matrix.data = pages_ + page + (random() % 4 == 0 ? 0 : usable - bytes_);
    std::memset(matrix.data, 0xff, bytes_);
    if (transposed) matrix = matrix.transposed();
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() { give_back_pages(pages_, mapped_); }

  void draw(Random& random, int least, int most) {
    for (std::int64_t& value : values) value = least + std::int64_t(random() % (most - least + 1));
    store(matrix.data);
  }
  void store(std::byte* start) const {
    for (std::int64_t at = 0; at < std::ssize(values); ++at) {
      const std::int64_t line = at / columns_;
      put(start + line / rows_ * step + (matrix.at(line % rows_, at % columns_) - matrix.data),
          matrix.type, values[at]);
    }
  }
  [[nodiscard]] bool holds_its_values() const {
    std::vector<std::byte> expected(bytes_, std::byte{0xff});
    store(expected.data());
    return std::memcmp(expected.data(), matrix.data, bytes_) == 0;
  }
  [[nodiscard]] const std::int64_t* row(std::int64_t member, std::int64_t index) const {
    return &values[((step == 0 ? 0 : member) * rows_ + index) * columns_];
  }

  std::vector<std::int64_t> values;
  HostMatrix matrix{};
  std::int64_t step;

 private:
  std::int64_t rows_, columns_, bytes_;
  std::byte* pages_;
  std::uint64_t mapped_;
};

constexpr ProductTypes all_types[] = {{f32, f32, f32},  {f64, f64, f64},    {f16, f16, f16},
                                      {f32, f16, f16},  {bf16, bf16, bf16}, {f32, bf16, bf16},
                                      {f32, f32, bf16}, {f32, f16, f32},    {i32, i8, i8}};

/// Sizes on both sides of each that the code treats differently, with only one of them large.
ProductShape draw_shape(Random& random) {
  const auto up_to = [&](std::int64_t most) { return 1 + std::int64_t(random() % most); };
  ProductShape shape{one_of(random, {up_to(7), up_to(27), up_to(70)}),
                     one_of<std::int64_t>(random, {up_to(20), up_to(140), 64, 128}),
                     one_of<std::int64_t>(random, {up_to(20), up_to(300), 64, 256})};
  switch (random() % 12) {
    case 0:
      return {250 + up_to(20), 500 + up_to(100), up_to(9)};
    case 1:
      return {up_to(20), 8180 + up_to(80), up_to(20)};
    case 2:
      return {shape.m, up_to(70), 1020 + up_to(10)};
    case 3:
      return {up_to(26), up_to(70), one_of(random, {4090, 8190}) + up_to(10)};
    case 4:
      return {1020 + up_to(10), up_to(9), up_to(70)};
    case 5:
      return {up_to(one_of(random, {4, 19})), up_to(9), one_of(random, {16380, 65530}) + up_to(10)};
    default:
      return shape;
  }
}

bool matches_a_plain_loop(const Processor& processor, const GemmLibrary* library, unsigned seed) {
  Random random(seed * 7919 + 1);
  random.discard(3);
  const ProductTypes types = one_of(random, all_types);
  const auto [m, n, k] = draw_shape(random);
  const std::int64_t count = m * n * k < 100'000 && random() % 4 == 0 ? 3 : 1;
  const auto one_in = [&](unsigned chances) { return random() % chances == 0; };
  const bool dense = one_in(2), plain = one_in(2);
  Operand a(random, types.a, one_in(4) ? 1 : count, m, k, one_in(4), dense);
  Operand b(random, types.b, one_in(4) ? 1 : count, k, n, one_in(2), dense);
  Operand c(random, types.c, count, m, n, one_in(6), dense);
  if (types.a != i8) {
    a.draw(random, 0, 3);  // so that no sum is a negative zero
    b.draw(random, -3, 3);
  } else if (one_in(2)) {
    a.draw(random, -128, 127);
    b.draw(random, -128, 127);
  } else {  // sums that saturate 16 bits at once, and that f32 cannot hold in the end
    a.draw(random, 124, 127);
    b.draw(random, -128, -125);
  }
  const std::int64_t alpha = plain ? 1 : one_of(random, {1, 2, types.a == i8 ? -70001 : 3});
  const std::int64_t beta = plain ? 0 : one_of(random, {0, 1, 2});
  if (beta != 0) c.draw(random, -3, 3);

  const HostProduct first{c.matrix, a.matrix, b.matrix, m, n, k, double(alpha), double(beta)};
  Method(processor, library, types, std::min(m, n), true)
      .multiply({first, count, c.step, a.step, b.step});

  std::vector<std::int64_t> sums(n);
  for (std::int64_t line = 0; line < count * m; ++line) {
    std::fill(sums.begin(), sums.end(), 0);
    for (std::int64_t p = 0; p < k; ++p) {
      const std::int64_t factor = a.row(line / m, line % m)[p], *row = b.row(line / m, p);
      for (std::int64_t j = 0; j < n; ++j) sums[j] += factor * row[j];
    }
    std::int64_t* result = &c.values[line * n];
    for (std::int64_t j = 0; j < n; ++j) result[j] = alpha * sums[j] + beta * result[j];
  }
  if (c.holds_its_values()) return true;
  std::puts(base::format("seed {} is wrong: {} of {} x {} x {}, {} from {} and {}", seed, count, m,
                         n, k, to_string(types.c), to_string(types.a), to_string(types.b))
                .c_str());
  return false;
}

int count_failures(const Processor& processor, const GemmLibrary* library, unsigned products) {
  int failures = 0;
  for (unsigned seed = 0; seed < products; ++seed) {
    failures += matches_a_plain_loop(processor, library, seed) ? 0 : 1;
  }
  return failures;
}

/// With fractions, whose sums show the order of their terms.
bool few_rows_are_as_each_alone(const Processor& processor, unsigned seed) {
  Random random(seed + 1);
  const std::int64_t m = 2 + random() % 17, n = 1 + random() % 150;
  const std::int64_t k = one_of<std::int64_t>(random, {37, 576, 1024, 1101});
  std::vector<float> a(m * k), together(m * n), alone(m * n);
  std::vector<base::Bf16> b(n * k);
  const auto fraction = [&] { return static_cast<float>(random() % 2001) / 1000 - 1; };
  for (float& value : a) value = fraction();
  for (base::Bf16& value : b) value = base::narrow<base::Bf16>(fraction());
  const auto matrix = [](auto& values, DataType type, std::int64_t columns) {
    return HostMatrix::row_major(reinterpret_cast<std::byte*>(values.data()), type, columns);
  };
  HostProduct product{
      matrix(together, f32, n), matrix(a, f32, k), matrix(b, bf16, k).transposed(), m, n, k, 1, 0};
  const Method method(processor, nullptr, product.types(), m, true);
  method.multiply({product});
  product.c = matrix(alone, f32, n);
  product.for_each_piece({1, 7, k}, [&](const HostProduct& piece) { method.multiply({piece}); });
  if (together == alone) return true;
  std::puts(base::format("a row of {} x {} x {} depends on the others", m, n, k).c_str());
  return false;
}

int check_kernels(unsigned products) {
  oarlock::cpu::Topology machine = oarlock::cpu::Topology::host();
  std::set<std::pair<const void*, const void*>> checked;
  int failures = 0;
  for (const char* lost : {"", "avx512_bf16", "avx512_vnni", "avx512f", "avx2", "dotprod"}) {
    std::erase(machine.features, lost);
    const Processor processor(machine);
    if (!checked.emplace(processor.kernels, processor.i8_quads).second) continue;
    std::printf("%s%s\n", processor.kernels->name, processor.i8_quads ? ", with extensions" : "");
    failures += count_failures(processor, nullptr, products);
    for (unsigned seed = 0; seed < products / 20; ++seed) {
      failures += few_rows_are_as_each_alone(processor, seed) ? 0 : 1;
    }
  }
  return failures == 0 ? 0 : 1;
}

/// Offers a library every product, as happens on a processor with tiles.
class AtAnySize final : public GemmLibrary {
 public:
  explicit AtAnySize(const GemmLibrary& library)
      : GemmLibrary(library.name, library.version, library.title), library_(library) {}

  std::optional<std::int64_t> least_side(DataType input) const override {
    return input == f64 ? std::nullopt : std::optional(1);
  }
  bool multiply(const HostBatch& batch) const override {
    const bool done = library_.multiply(batch);
    if (done) types_done.insert(batch.first.a.type);
    return done;
  }

  mutable std::set<DataType> types_done;

 private:
  const GemmLibrary& library_;
};

int check_onednn(unsigned products) {
  const GemmLibrary* loaded = LoadedLibrary::get().library.get();
  if (loaded == nullptr || loaded->name != "onednn") {
    std::puts("skipped: there is no oneDNN for this processor");
    return 77;
  }
  const AtAnySize library(*loaded);
  const int failures = count_failures(Processor::host(), &library, products);
  std::printf("%s multiplied", library.title.c_str());
  for (const DataType type : library.types_done) std::printf(" %s", to_string(type).data());
  std::puts("");
  const bool did_bf16 =
      Processor::host().bf16_pairs == nullptr || library.types_done.contains(bf16);
  return failures == 0 && library.types_done.contains(f32) && did_bf16 ? 0 : 1;
}

}  // namespace
}  // namespace oarlock::backend::cpu

int main(int count, char** arguments) {
  using namespace oarlock::backend::cpu;
  if (count != 3) return 2;
  const unsigned products = std::stoul(arguments[2]);
  return std::string_view(arguments[1]) == "kernels" ? check_kernels(products)
                                                     : check_onednn(products);
}
