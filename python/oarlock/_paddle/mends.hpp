#pragma once

namespace oarlock::plugin {

/// Replaces the parts of Paddle's C++ that go wrong on a plugin's device, and that neither a kernel
/// nor Python can reach. On other devices each replacement calls the original.
void mend_paddle();

/// Takes two of Python's tensors. Whatever gradient reaches `leaf` then also goes on to `source`,
/// as if `leaf` were the result of an identity on it.
void pass_gradients_on(void* leaf, void* source);

}  // namespace oarlock::plugin
