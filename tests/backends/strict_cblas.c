/* A row-major CBLAS that counts its calls, and aborts where OpenBLAS would use its own threads.
 * With PREFIXED it looks like PyPI's scipy-openblas32 on one thread, which may be given any size.
 */
#include <stdlib.h>

#include <oarlock/export.h>

#ifdef PREFIXED
#define NAME(name) scipy_##name
OARLOCK_API const char* scipy_openblas_get_config(void) { return "OpenBLAS 0.3.30 DYNAMIC_ARCH"; }
OARLOCK_API int scipy_openblas_get_num_threads(void) { return 1; }
enum { has_threads = 0 };
#else
#define NAME(name) name
enum { has_threads = 1 };
#endif

enum { row_major = 101, not_transposed = 111, most_unshared_work = 262144 };

OARLOCK_API int strict_cblas_calls;

#define DEFINE_GEMM(Real, name)                                                           \
  typedef Real name##_real;                                                               \
  OARLOCK_API void NAME(name)(int order, int ta, int tb, int m, int n, int k, Real alpha, \
                              const Real* a, int lda, const Real* b, int ldb, Real beta,  \
                              name##_real* c, int ldc) {                                  \
    if (order != row_major || lda < (ta == not_transposed ? k : m) ||                     \
        ldb < (tb == not_transposed ? n : k) || ldc < n ||                                \
        (has_threads && (double)m * n * k > most_unshared_work)) {                        \
      abort();                                                                            \
    }                                                                                     \
    __atomic_fetch_add(&strict_cblas_calls, 1, __ATOMIC_RELAXED);                         \
    for (int i = 0; i < m; ++i) {                                                         \
      for (int j = 0; j < n; ++j) {                                                       \
        Real sum = 0;                                                                     \
        for (int p = 0; p < k; ++p) {                                                     \
          sum += a[ta == not_transposed ? i * lda + p : p * lda + i] *                    \
                 b[tb == not_transposed ? p * ldb + j : j * ldb + p];                     \
        }                                                                                 \
        c[i * ldc + j] = alpha * sum + (beta == 0 ? 0 : beta * c[i * ldc + j]);           \
      }                                                                                   \
    }                                                                                     \
  }

DEFINE_GEMM(float, cblas_sgemm)
DEFINE_GEMM(double, cblas_dgemm)
