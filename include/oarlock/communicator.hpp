#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <oarlock/buffer.hpp>
#include <oarlock/device.hpp>
#include <oarlock/feature.hpp>
#include <oarlock/handle.hpp>
#include <oarlock/stream.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

namespace detail {
class CommunicatorState;
}

enum class Reduction : int { sum, product, min, max };

/// The enumerator's own name.
[[nodiscard]] OARLOCK_API std::string_view to_string(Reduction reduction) noexcept;

struct CommunicatorOptions {
  /// How long making the communicator, or one operation whose turn has come, waits for its peers.
  Timeout timeout = std::chrono::minutes(10);
};

/// One rank of a group of devices.
///
/// Operations are stream work: they return at once, so one thread can drive many local ranks. The
/// stream and the memory must be of the rank's device. Every rank makes the same collective calls
/// in the same order, and a rank's operations run in the order of its calls, whatever their
/// streams. Bad input throws, and enqueues nothing; what the engine lacks is
/// ErrorCode::unsupported.
///
/// A timeout, a dead peer or a skipped operation aborts the communicator and fails the stream.
/// After that, make a new communicator. Dropping the last handle neither blocks nor cancels.
class OARLOCK_API Communicator : public detail::Handle<detail::CommunicatorState> {
 public:
  /// The ranks that mpirun or srun started; a single rank without a launcher. Every rank must call
  /// it, and each call makes a new communicator. A missing MPI plugin is ErrorCode::not_found, and
  /// a launcher without MPI, such as torchrun, is ErrorCode::unsupported.
  [[nodiscard]] static Communicator world(Device device, CommunicatorOptions options = {});
  /// One rank for each device, all in this process. The devices may be of any vendors, and repeat.
  [[nodiscard]] static std::vector<Communicator> local(const std::vector<Device>& devices,
                                                       CommunicatorOptions options = {});
  /// For other launchers: one rank makes the id and hands it to all by its own means. Where the
  /// device has no collectives library of its vendor's, the id is good only in this process.
  [[nodiscard]] static std::vector<std::byte> make_id(Device device);
  /// May block until every rank has joined.
  [[nodiscard]] static Communicator join(Device device, std::span<const std::byte> id, int rank,
                                         int size, CommunicatorOptions options = {});
  /// Borrows a communicator of the device's own library, such as an ncclComm_t. It must outlive the
  /// handle and its work, and is never destroyed or aborted in that library.
  [[nodiscard]] static Communicator adopt(Device device, void* native);

  [[nodiscard]] Device device() const;
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// What carries the data: "local", "mpi", or the vendor's library, such as "nccl".
  [[nodiscard]] std::string_view engine() const;
  /// The vendor's communicator, or null where none carries the data.
  [[nodiscard]] void* native() const;

  /// The sizes match. In place if the two are the same range; otherwise they must not overlap.
  void all_reduce(const Stream& stream, View destination, View source, DataType type,
                  Reduction reduction, SourceLine where = SourceLine::here()) const;
  /// `source` is size() parts, each as large as `destination`, and rank r gets the reduction of
  /// part r. In place if `destination` is this rank's part.
  void reduce_scatter(const Stream& stream, View destination, View source, DataType type,
                      Reduction reduction, SourceLine where = SourceLine::here()) const;
  /// `destination` is size() parts, and part r gets the `source` of rank r. In place if `source` is
  /// this rank's part.
  void all_gather(const Stream& stream, View destination, View source,
                  SourceLine where = SourceLine::here()) const;
  void broadcast(const Stream& stream, View data, int root,
                 SourceLine where = SourceLine::here()) const;
  /// May hold up the stream until `peer`, another rank, receives the same number of bytes.
  void send(const Stream& stream, View source, int peer,
            SourceLine where = SourceLine::here()) const;
  void receive(const Stream& stream, View destination, int peer,
               SourceLine where = SourceLine::here()) const;
  /// A send and a receive at once, so that a ring of them cannot deadlock. In place if the two are
  /// the same range. `from` and `to` may both be this rank.
  void exchange(const Stream& stream, View destination, int from, View source, int to,
                SourceLine where = SourceLine::here()) const;
  /// Fails this rank's unfinished and later operations, and releases the peers that wait for it.
  void abort() const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Communicator> : oarlock::detail::HandleHash {};
