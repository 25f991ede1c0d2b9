#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace lockstep {

/// Says which collective this is when something goes wrong.
struct Label {
  const char* phase = "";
  int64_t step = 0;
};

/// A collective in flight. Its tensors must not be touched until wait() has returned.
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

/// Collectives on contiguous tensors. They return at once and run in the order of their calls, which must be the
/// same on every rank. Any thread may call, one at a time.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  bool is_root() const { return rank() == 0; }

  /// Sums in place. Every rank gets the same bits.
  virtual Pending all_reduce(const at::Tensor& values, Label label) = 0;
  /// From rank 0.
  virtual Pending broadcast(const at::Tensor& values, Label label) = 0;
  /// `all` is [size(), ...shape of mine].
  virtual Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) = 0;
};

// These are collective, and block.

void barrier(Communicator& comm, Label label);

/// Rank 0's bytes.
std::string broadcast_bytes(Communicator& comm, std::string bytes, Label label);

/// Every rank's bytes, by rank; their lengths may differ.
std::vector<std::string> gather_bytes(Communicator& comm, const std::string& mine, Label label);

}  // namespace lockstep
