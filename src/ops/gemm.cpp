#include <oarlock/gemm.hpp>

#include <array>
#include <cmath>

#include "command/recording_sink.hpp"
#include "command/work.hpp"
#include "ops/gemm_operand.hpp"

namespace oarlock {
namespace detail {
namespace {

/// A batch of products, as the backend's table takes them.
class GemmRequest {
 public:
  GemmRequest(const driver::Backend& backend, const std::array<GemmOperand, 3>& operands,
              const GemmOptions& options, std::int64_t index) {
    for (std::size_t side = 0; side < operands.size(); ++side) {
      const Matrix& matrix = operands[side].matrix;
      memories_[side] = operands[side].start(index).for_backend(backend);
      matrices_[side] = {sizeof(OarlockBackendMatrix), &memories_[side],
                         static_cast<OarlockDataType>(matrix.type), matrix.transpose ? 1 : 0,
                         matrix.row_stride};
    }
    const auto& [c, a, b] = operands;
    one = {.struct_size = sizeof one,
           .c = &matrices_[0],
           .a = &matrices_[1],
           .b = &matrices_[2],
           .m = c.matrix.rows,
           .n = c.matrix.columns,
           .k = a.columns_as_used(),
           .alpha = options.alpha,
           .beta = options.beta,
           .allow_reduced_precision = options.allow_reduced_precision ? 1 : 0};
    all = {.struct_size = sizeof all,
           .first = &one,
           .count = c.matrix.batch,
           .c_stride = c.matrix.batch_stride,
           .a_stride = a.matrix.batch_stride,
           .b_stride = b.matrix.batch_stride};
  }
  GemmRequest(const GemmRequest&) = delete;
  GemmRequest& operator=(const GemmRequest&) = delete;

  OarlockBackendGemm one;
  OarlockBackendGemmBatch all;  ///< Only with an index of 0.

 private:
  std::array<OarlockMemory, 3> memories_;
  std::array<OarlockBackendMatrix, 3> matrices_;
};

/// A run's stage is the number of products that it has done or queued.
class GemmCommand final : public Command {
 public:
  GemmCommand(const std::array<GemmOperand, 3>& operands, const GemmOptions& options)
      : Command(Role::work),
        operands_(operands),
        options_{options.alpha, options.beta, options.allow_reduced_precision},
        name_(options.label.empty() ? "gemm" : options.label) {
    // Kernels compute in lanes that they throw away, which must not trap.
    float_mode = base::FloatMode::current().without_traps();
    may_ask_for_workspace = true;
  }

  GemmCommand(const GemmCommand& other, const Relocation& moved)
      : Command(Role::work),
        operands_(other.operands_),
        options_(other.options_),
        name_(other.name()) {
    for (GemmOperand& operand : operands_) operand.relocate(moved);
    may_ask_for_workspace = other.may_ask_for_workspace;
    float_mode = other.float_mode;
  }

  std::string_view name() const noexcept override { return {name_.data(), name_.size()}; }
  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<GemmCommand>(*this, moved);
  }
  std::optional<OarlockWorkKind> queued_as(Session& /*session*/) const override {
    return OARLOCK_WORK_GEMM;
  }

  void check(Session& session) const {
    const bool first_does = session.driver.table().gemm_batch != nullptr;
    for (std::int64_t index = 0; index < (first_does ? 1 : count()); ++index) {
      const GemmRequest request = request_for(session, index);
      static_cast<void>(session.driver.try_call(&OarlockBackend::check_gemm, &request.one));
    }
  }

  Step issue(Work& work) const override {
    if (work.queue() == nullptr) return Step::needs_host;
    if (try_as_one_call(work)) return Step::queued;
    for (auto& done = work.run.stage; done < count(); ++done, work.next_step()) {
      const GemmRequest request = request_for(work.stream.session(), done);
      if (work.offer(&OarlockBackend::gemm, &request.one) != Step::queued) return Step::needs_host;
      work.note_queued();
    }
    return Step::queued;
  }

  void run(Work& work) const override {
    if (try_as_one_call(work)) return;
    for (auto& done = work.run.stage; done < count(); ++done, work.next_step()) {
      const GemmRequest request = request_for(work.stream.session(), done);
      work.demand(&OarlockBackend::gemm, &request.one);
    }
  }

 private:
  [[nodiscard]] std::int64_t count() const noexcept { return operands_[0].matrix.batch; }
  [[nodiscard]] GemmRequest request_for(const Session& session, std::int64_t index) const {
    return {session.device.backend, operands_, options_, index};
  }

  bool try_as_one_call(Work& work) const {
    if (count() == 1 || work.run.stage != 0) return false;
    Session& session = work.stream.session();
    const GemmRequest request = request_for(session, 0);
    return session.driver.try_call(&OarlockBackend::gemm_batch, work.for_backend(session),
                                   &request.all);
  }

  std::array<GemmOperand, 3> operands_;  // c, a and b
  GemmOptions options_;
  base::SmallVector<char, 48> name_;
};

void check_shapes(const GemmOperand& c, const GemmOperand& a, const GemmOperand& b) {
  if (a.rows_as_used() != c.rows_as_used() || b.columns_as_used() != c.columns_as_used() ||
      a.columns_as_used() != b.rows_as_used()) {
    base::fail(ErrorCode::invalid_argument,
               "gemm: after transposing, a is {} by {}, b is {} by {} and c is {} by {}; they must "
               "be m by k, k by n and m by n",
               a.rows_as_used(), a.columns_as_used(), b.rows_as_used(), b.columns_as_used(),
               c.rows_as_used(), c.columns_as_used());
  }
  const auto fits = [&](std::int64_t batch) { return batch == 1 || batch == c.matrix.batch; };
  if (!fits(a.matrix.batch) || !fits(b.matrix.batch)) {
    base::fail(ErrorCode::invalid_argument,
               "gemm: a is a batch of {}, b of {} and c of {}; give a and b each as many matrices "
               "as c, or 1",
               a.matrix.batch, b.matrix.batch, c.matrix.batch);
  }
}

void check_types(DeviceState& device, DataType c, DataType a, DataType b,
                 const GemmOptions& options) {
  if (a != b && !device.backend.describe_gemm(device.index, c, a, b)) {
    base::fail(ErrorCode::unsupported,
               "{}: gemm cannot give {} from {} and {}; give a and b one type, or ask gemm_support",
               device.id, to_string(c), to_string(a), to_string(b));
  }
  const auto is_i32 = [](double factor) {
    return std::trunc(factor) == factor && factor >= INT32_MIN && factor <= INT32_MAX;
  };
  if (c == DataType::i32 && !(is_i32(options.alpha) && is_i32(options.beta))) {
    base::fail(ErrorCode::invalid_argument,
               "gemm of integers takes whole numbers that fit in i32 as alpha and beta, not {} and "
               "{}",
               options.alpha, options.beta);
  }
}

// Vendors do not agree on an empty sum, nor on whether an alpha of 0 keeps a NaN in a out of c.
// A sum of one zero scales c on all of them.
void scale(const Stream& stream, const Matrix& c, DataType a, DataType b, GemmOptions options,
           SourceLine where) {
  const std::int64_t m = c.transpose ? c.columns : c.rows;
  const std::int64_t n = c.transpose ? c.rows : c.columns;
  const Buffer zeros = stream.allocate(std::max(m * size_of(a), n * size_of(b)));
  stream.zero(zeros, where);
  options.alpha = 1;
  gemm(stream, c, {zeros, m, 1, a}, {zeros, 1, n, b}, options, where);
}

/// Products that share b, and whose rows run on evenly, are one taller product.
void stack_rows(GemmOperand& c, GemmOperand& a, const GemmOperand& b) {
  if (b.matrix.batch != 1 || !c.rows_run_on() || !a.rows_run_on()) return;
  for (Matrix* matrix : {&c.matrix, &a.matrix}) {
    if (matrix->rows == 1) matrix->row_stride = matrix->batch_stride;
    matrix->rows *= std::exchange(matrix->batch, 1);
    matrix->batch_stride = 0;
  }
}

}  // namespace
}  // namespace detail

void gemm(const Stream& stream, Matrix c, Matrix a, Matrix b, GemmOptions options,
          SourceLine where) {
  using namespace detail;
  Sink& state = Sink::of(stream);
  Session& session = state.session();
  Claims claims(state);
  std::array operands{GemmOperand(state, claims, c, "gemm's c", true, where),
                      GemmOperand(state, claims, a, "gemm's a", false, where),
                      GemmOperand(state, claims, b, "gemm's b", false, where)};
  auto& [result, left, right] = operands;
  check_shapes(result, left, right);
  if (result.overlaps(left) || result.overlaps(right)) {
    base::fail(ErrorCode::invalid_argument, "gemm: c overlaps {} in {}; give c memory of its own",
               result.overlaps(left) ? "a" : "b", claims.items()[0].describe());
  }
  session.device.require(Feature::gemm);
  if (c.transpose) {  // the transpose of a product is the transposes' product, reversed
    std::swap(left, right);
    for (GemmOperand& operand : operands) operand.matrix.transpose = !operand.matrix.transpose;
  }
  check_types(session.device, c.type, left.matrix.type, right.matrix.type, options);
  if (result.empty()) return;
  if (left.empty() || (options.alpha == 0 && options.beta != 1)) {
    return scale(stream, c, a.type, b.type, options, where);
  }
  const bool changes_nothing = options.alpha == 0;
  if (changes_nothing) options.alpha = 1;  // for the check alone
  stack_rows(result, left, right);
  auto entry = one_shot<GemmCommand>(operands, options);
  if (auto* recording = RecordingSink::of(state)) recording->prepare_checks();
  entry->own.check(session);
  if (!changes_nothing) state.enqueue(std::move(entry), &claims);
}

}  // namespace oarlock
