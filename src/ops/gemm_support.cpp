// gemm_support and gemm_provider.
#include <oarlock/gemm.hpp>

#include "command/sink.hpp"

namespace oarlock {
namespace {

/// For a backend that does not describe its gemm: whether its check passes a small product.
bool passes_check(Device device, DataType output, DataType input) {
  constexpr std::int64_t side = 16;
  constexpr std::size_t matrix_bytes = side * side * sizeof(double);
  const Stream stream(device);
  const Buffer buffer = stream.allocate(2 * matrix_bytes);
  detail::Session& session = detail::Sink::of(stream).session();
  detail::Claims claims;
  const detail::Location start = claims.add({buffer}, "gemm_support").location;
  const OarlockMemory read = start.for_backend(session.device.backend);
  const OarlockMemory written = (start + matrix_bytes).for_backend(session.device.backend);
  const OarlockBackendMatrix a{sizeof a, &read, static_cast<OarlockDataType>(input), 0, side};
  const OarlockBackendMatrix c{sizeof c, &written, static_cast<OarlockDataType>(output), 0, side};
  const OarlockBackendGemm request{sizeof request, &c, &a, &a, side, side, side, 1, 0, 1};
  try {
    static_cast<void>(session.driver.try_call(&OarlockBackend::check_gemm, &request));
    return true;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::unsupported && code != ErrorCode::invalid_argument) throw;
    return false;
  }
}

std::optional<OarlockBackendGemmInfo> describe_gemm(Device device, DataType c, DataType a,
                                                    DataType b) {
  for (const DataType type : {c, a, b}) static_cast<void>(size_of(type));  // refuses a bad value
  detail::DeviceState& state = detail::Internal::state(device);
  if (!state.has(Feature::gemm)) return std::nullopt;
  if (state.backend.table().describe_gemm != nullptr) {
    return state.backend.describe_gemm(state.index, c, a, b);
  }
  if (a != b || !passes_check(device, c, a)) return std::nullopt;
  return driver::sized<OarlockBackendGemmInfo>();
}

}  // namespace

Support gemm_support(Device device, DataType c, DataType a, DataType b) {
  const auto info = describe_gemm(device, c, a, b);
  return !info ? Support::none : info->emulated != 0 ? Support::emulated : Support::native;
}

std::string gemm_provider(Device device, DataType c, DataType a, DataType b) {
  const auto info = describe_gemm(device, c, a, b);
  if (!info) return {};
  return info->provider != nullptr ? info->provider : std::string(device.backend());
}

}  // namespace oarlock
