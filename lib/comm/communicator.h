#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/json.h"

namespace lockstep {

/// Identifies a collective in error messages.
struct Label {
  const char* phase = "";
  std::optional<int64_t> step;  ///< The training step that the collective belongs to, counted from 0.

  /// Returns a text such as "summing gradients in step 3", with steps counted from 1 as in the log.
  std::string text() const;
};

/// A handle to an asynchronous collective. Its tensors must not be touched until wait() has returned. On a GPU, wait()
/// need not block the host: it only ensures that later work on the compute stream runs after the collective.
class [[nodiscard]] Pending {
 public:
  /// Creates a handle that is already complete.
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

/// Asynchronous collectives on contiguous tensors. They run in the order of their calls, which must be the same on
/// every rank. For CPU tensors any thread may call, one at a time. For GPU tensors only the main thread may call, and a
/// collective runs after the work that this thread has already queued.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  bool is_root() const { return rank() == 0; }
  /// The name of the transport, for the log.
  virtual std::string name() const = 0;

  /// Sums `values` over all ranks, in place. The result is bitwise identical on every rank.
  virtual Pending all_reduce(const at::Tensor& values, Label label) = 0;
  /// Copies rank 0's `values` to all ranks.
  virtual Pending broadcast(const at::Tensor& values, Label label) = 0;
  /// Gathers `mine` from every rank into `all`, which is [size(), ...shape of mine].
  virtual Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) = 0;

  /// Starts all these point-to-point sends and receives together. Collective: ranks with nothing to transfer call it
  /// too. Between two ranks, sends are matched with receives in order, and their sizes must be equal.
  virtual Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label);

  /// Whether the collectives can be captured in a CUDA graph.
  virtual bool can_be_captured() const { return false; }
  /// Reports that a CUDA graph with collectives has just been queued, so that it gets the same timeout as a collective.
  virtual void note_replay(Label /*label*/) {}

  /// Shuts the communicator down. Collective. It must be the last call, and is skipped if the job has failed.
  /// Destructors never communicate.
  virtual void close() {}

  /// Whether no lower rank runs on this host. A communicator that cannot tell returns true.
  virtual bool is_first_on_host() const { return true; }
};

// The functions below are collective and blocking, and need a communicator for CPU tensors.

void barrier(Communicator& comm, Label label);

bool on_any_rank(Communicator& comm, bool holds, Label label);

/// Returns rank 0's bytes on every rank.
std::string broadcast_bytes(Communicator& comm, std::string bytes, Label label);

/// Returns every rank's bytes, indexed by rank. Their lengths may differ.
std::vector<std::string> gather_bytes(Communicator& comm, const std::string& mine, Label label);

/// Like gather_bytes(), but only rank 0 gets the result, and the other ranks an empty list. The bytes travel up a
/// binomial tree, so no rank has more than log2(size) peers.
std::vector<std::string> gather_bytes_on_root(Communicator& comm, std::string mine, Label label);

/// Returns rank 0's value on every rank, with any NaN or text that is not UTF-8 intact.
Json broadcast_json(Communicator& comm, const Json& value, Label label);

/// Returns every rank's value, indexed by rank.
std::vector<Json> gather_json(Communicator& comm, const Json& mine, Label label);

/// Checks that `facts` are equal on all ranks. A rank that differs from rank 0 throws an InputError that ends with
/// `advice`, before any rank returns.
void require_agreement(Communicator& comm, const Json& facts, std::string_view advice);

}  // namespace lockstep
