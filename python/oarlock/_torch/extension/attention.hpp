// Attention takes the CPU's fused kernel wherever the CPU would, and so has its results and its
// use of memory.
#pragma once

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>

namespace oarlock::pytorch {

template <class... Arguments>
std::int64_t choose_attention(Arguments... arguments) {
  // A script that allows only some of CUDA's kernels might leave the CPU with none.
  if (!at::globalContext().userEnabledMathSDP())
    return static_cast<std::int64_t>(at::SDPBackend::math);
  return at::_ops::_fused_sdp_choice::redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU),
                                                 arguments...);
}

inline void install_attention() {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
}

}  // namespace oarlock::pytorch
