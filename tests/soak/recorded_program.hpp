// A random program that is recorded as a graph, beside a model of what each replay does.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "harness.hpp"

namespace oarlock::soak {

class RecordedProgram {
 public:
  RecordedProgram(Dice& dice, Device device, GraphOptions options);

  /// A buffer of the device that the program may read and write. The model must outlive this.
  void use(View view, Bytes& model);
  /// Nullopt if there was no memory for it.
  std::optional<Graph> record(std::size_t largest_temporary);
  /// Does to the models what one replay does to the buffers.
  void apply() const;

 private:
  struct Memory {
    View view;
    std::uint8_t* model;
    Buffer temporary{};
    int last_stream = -1;
  };

  /// Makes the stream follow the memory's last user.
  void before(int stream, Memory& memory);
  void overwrite(int stream, Memory& memory);
  void copy(int stream, Memory& target, Memory& source, const Stream& through);
  void add_one(int stream, Memory& memory);
  void step(std::size_t largest_temporary);

  Dice& dice_;
  const Device device_;
  Recording recording_;
  const int streams_;
  std::vector<Memory> memories_;
  std::deque<Bytes> temporary_models_;
  std::vector<std::function<void()>> effects_;
};

}  // namespace oarlock::soak
