// One thread of a random program. Beside each buffer it keeps a model: the bytes that the buffer
// would hold if every operation ran as it was enqueued.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "ordering.hpp"

namespace oarlock::soak {

struct Modelled {
  Buffer buffer;
  Bytes model;
  Uses uses{};
  bool reserved = false;  ///< It has pages that can be decommitted.
};

/// What the threads of one program share.
struct Stage {
  struct Parcel {
    Modelled contents;
    Event ready;
  };

  std::vector<Device> devices;
  std::vector<Stream> streams;
  std::size_t largest_buffer = 0;
  bool limited = false;

  std::mutex mutex;
  std::vector<Parcel> parcels;  ///< Buffers on their way to another thread.

  /// Counts the user code that is yet to run. All of it holds a copy.
  const std::shared_ptr<std::atomic<std::int64_t>> owed =
      std::make_shared<std::atomic<std::int64_t>>(0);
  std::atomic<std::uint64_t> operations{0}, refusals{0};
};

class Player {
 public:
  static constexpr std::size_t most_buffers = 12;

  Player(Stage& stage, std::uint64_t seed);

  /// Goes on until the whole program has made that many, and checks some of what is left.
  void play(std::size_t operations);

 private:
  struct Part {
    Modelled& whole;
    std::size_t offset, size;

    [[nodiscard]] View view() const { return whole.buffer.slice(offset, size); }
    [[nodiscard]] std::uint8_t* model() const { return whole.model.data() + offset; }
    [[nodiscard]] Bytes expected() const { return {model(), model() + size}; }
  };

  std::vector<Stream> choose_streams();
  std::size_t any_stream();
  /// A stream whose own work can reach the buffer; nullopt if the thread has none.
  std::optional<std::size_t> stream_for(const Buffer& buffer);
  Part any_part();
  /// Of the part's bytes, sometimes spelled as blocks or rows.
  Access declare(Part part, bool write);
  Modelled take_any();
  /// Wraps user code, so that the program can tell that it ran exactly once.
  template <class Body>
  auto counted(Body body);

  std::optional<Buffer> new_buffer(std::size_t size);
  void allocate();
  void reserve(std::size_t size);
  void renew(Modelled& reservation);
  void free();
  void upload(Part part);
  void download(Part part);
  void fill(Part part);
  void copy(Part part);
  void copy_rows(Part target, Part source);
  void copy_pieces(Part target, Part source);
  void task(Part part);
  void call(Part part);
  void touch_on_host(Part part);
  void callback();
  void replay();
  void pass_buffer();
  void fail_beside();
  void fail_and_clear();
  void slow_down();
  void tend();
  void step();

  Stage& stage_;
  Dice dice_;
  Ordering order_;
  std::size_t last_stream_ = 0;
  std::optional<Pool> pool_;
  std::vector<Modelled> buffers_;
};

}  // namespace oarlock::soak
