#pragma once

#include "cambricon/device.hpp"

namespace oarlock::backend::cambricon {

/// The ways of calling CNNL that gave a known product exactly. Its attributes' numbers have been
/// seen for CNNL 1 only, and its rules for strides and batches in no header.
struct ProvenForms {
  bool dense = false, dense_batch = false, strided = false;
};

/// The first call multiplies, on a queue of its own, and waits.
const ProvenForms& proven_forms(Mlu& mlu);

}  // namespace oarlock::backend::cambricon
