#include "fakes/engine/gemm.hpp"

#include <cstdlib>

namespace fake {
namespace {

Span span_of_matrix(const Device& device, const Matrix& matrix, std::int64_t rows,
                    std::int64_t columns, std::int64_t batch) {
  if (rows == 0 || columns == 0) return {};
  require(matrix.row_step >= 0 && matrix.column_step >= 0 && matrix.batch_step >= 0,
          "strides must not be negative");
  require(address_of(matrix.data) % size_of(matrix.type) == 0, "a matrix is misaligned");
  const std::int64_t last = (rows - 1) * matrix.row_step + (columns - 1) * matrix.column_step +
                            (batch - 1) * matrix.batch_step;
  return device_span(device, matrix.data, (last + 1) * size_of(matrix.type));
}

std::vector<double> values_of(const Span& span, Type type, int bits = 0) {
  std::vector<double> values(span.size() / size_of(type));
  load(type, span.contents().data(), values.data(), values.size());
  if (bits != 0) shorten(values.data(), values.size(), bits);
  return values;
}

std::int64_t index_in(const Matrix& matrix, std::int64_t item, std::int64_t row,
                      std::int64_t column) {
  return item * matrix.batch_step + row * matrix.row_step + column * matrix.column_step;
}

// Looks for a move through the batch that a move within one matrix equals.
bool results_overlap(const Gemm& gemm) {
  const Matrix& d = gemm.d;
  const std::int64_t row_length = (gemm.n - 1) * d.column_step;
  const std::int64_t last = (gemm.m - 1) * d.row_step + row_length;
  for (std::int64_t items = 1; items < gemm.batch && items * d.batch_step <= last; ++items) {
    for (std::int64_t rows = 1 - gemm.m; rows < gemm.m; ++rows) {
      const std::int64_t rest = std::abs(items * d.batch_step - rows * d.row_step);
      if (rest == 0 || (rest <= row_length && rest % d.column_step == 0)) return true;
    }
  }
  return false;
}

double sum_of_products(const Gemm& gemm, const double* row, const double* column) {
  return gemm.narrow_sums
             ? narrow_dot(gemm.a.type, row, gemm.a.column_step, column, gemm.b.row_step, gemm.k)
             : dot(row, gemm.a.column_step, column, gemm.b.row_step, gemm.k);
}

void multiply(const Gemm& gemm, const Span& a_span, const Span& b_span, const Span& c_span,
              const Span& d_span) {
  scribble_on(gemm.workspace);
  const auto a = values_of(a_span, gemm.a.type, gemm.input_bits);
  const auto b = values_of(b_span, gemm.b.type, gemm.input_bits);
  const auto c = values_of(c_span, gemm.c.type);
  std::vector<char> d = d_span.contents();
  for (std::int64_t item = 0; item < gemm.batch; ++item) {
    for (std::int64_t i = 0; i < gemm.m; ++i) {
      for (std::int64_t j = 0; j < gemm.n; ++j) {
        double value = c.empty() ? 0 : gemm.beta * c[index_in(gemm.c, item, i, j)];
        if (gemm.k != 0 && (gemm.alpha != 0 || gemm.always_reads_ab)) {
          value += gemm.alpha * sum_of_products(gemm, &a[index_in(gemm.a, item, i, 0)],
                                                &b[index_in(gemm.b, item, 0, j)]);
        }
        store(gemm.d.type, &value, &d[index_in(gemm.d, item, i, j) * size_of(gemm.d.type)], 1);
      }
    }
  }
  d_span.write(0, d.data(), d.size());
}

}  // namespace

void scribble_on(const Span& workspace) {
  if (workspace.size() == 0) return;
  const char scribble = 0x5a;
  workspace.write(0, &scribble, 1);
  workspace.write(workspace.size() - 1, &scribble, 1);
}

Mark submit_gemm(Queue& queue, const Gemm& gemm) {
  require(gemm.m >= 0 && gemm.n >= 0 && gemm.k >= 0 && gemm.batch >= 0, "a dimension is negative");
  if (gemm.m == 0 || gemm.n == 0 || gemm.batch == 0) return {};
  const Device& device = queue.device();
  const Span a = span_of_matrix(device, gemm.a, gemm.m, gemm.k, gemm.batch);
  const Span b = span_of_matrix(device, gemm.b, gemm.k, gemm.n, gemm.batch);
  const bool reads_c = gemm.beta != 0 || gemm.always_reads_c;
  const Span c = span_of_matrix(device, gemm.c, reads_c ? gemm.m : 0, gemm.n, gemm.batch);
  const Span d = span_of_matrix(device, gemm.d, gemm.m, gemm.n, gemm.batch);
  require(!results_overlap(gemm), "two results of a batch share an element");
  Mark mark = submit(queue, [=] { multiply(gemm, a, b, c, d); });
  capture_workspace(queue, gemm.workspace);
  return mark;
}

}  // namespace fake
