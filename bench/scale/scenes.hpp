#pragma once

#include <functional>
#include <span>

#include <oarlock/oarlock.hpp>

namespace oarlock::bench {

struct Stage {
  Device device;
  std::size_t count;
  /// The scene calls this where it holds the most, and where it has just let go of it.
  std::function<void()> look;
};

/// A program that grows along one dimension.
struct Scene {
  const char* name;
  std::size_t usual_count;
  void (*play)(const Stage& stage);
};

std::span<const Scene> scenes();

}  // namespace oarlock::bench
