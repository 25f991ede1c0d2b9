#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/json.h"

namespace lockstep {

/// Says which collective this is when something goes wrong.
struct Label {
  const char* phase = "";
  std::optional<int64_t> step;  ///< The steps taken before the one that it is part of.

  /// "summing gradients in step 3", counted from 1 as in the log.
  std::string text() const;
};

/// A collective in flight. Its tensors must not be touched until wait() has returned. On a GPU, wait() need not block:
/// it is enough that what the compute stream is given afterwards runs after the collective.
class [[nodiscard]] Pending {
 public:
  /// One that is complete.
  Pending() = default;
  explicit Pending(std::function<void()> wait) : wait_(std::move(wait)) {}

  void wait() const {
    if (wait_) wait_();
  }

 private:
  std::function<void()> wait_;
};

/// One message, to or from another rank.
struct Transfer {
  int peer = 0;
  at::Tensor values;
};

/// Collectives on contiguous tensors. They return at once and run in the order of their calls, which must be the
/// same on every rank. Any thread may call, one at a time; for a GPU, the main thread, whose queued work comes first.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  bool is_root() const { return rank() == 0; }
  /// For the log.
  virtual std::string name() const = 0;

  /// Sums in place. Every rank gets the same bits.
  virtual Pending all_reduce(const at::Tensor& values, Label label) = 0;
  /// From rank 0.
  virtual Pending broadcast(const at::Tensor& values, Label label) = 0;
  /// `all` is [size(), ...shape of mine].
  virtual Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) = 0;

  /// Sends and receives all these at once; ranks that take no part call it too. Between two ranks, sends meet receives
  /// in their order, and the sizes must match.
  virtual Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label);

  /// Whether its collectives may be part of a CUDA graph.
  virtual bool can_be_captured() const { return false; }
  /// Such a graph has just been queued, and is held to the same deadline as a collective.
  virtual void note_replay(Label /*label*/) {}

  /// Collective, and the last call, unless the job has failed. Destructors never communicate.
  virtual void close() {}
};

// These are collective, block, and need a communicator for CPU tensors.

void barrier(Communicator& comm, Label label);

bool on_any_rank(Communicator& comm, bool holds, Label label);

/// Rank 0's bytes.
std::string broadcast_bytes(Communicator& comm, std::string bytes, Label label);

/// Every rank's bytes, by rank; their lengths may differ.
std::vector<std::string> gather_bytes(Communicator& comm, const std::string& mine, Label label);

/// Every rank's value, by rank.
std::vector<Json> gather_json(Communicator& comm, const Json& mine, Label label);

/// Throws an InputError, on a rank whose `facts` are not those of rank 0, before any rank returns.
void require_agreement(Communicator& comm, const Json& facts, std::string_view advice);

}  // namespace lockstep
