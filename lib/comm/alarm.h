#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/core/error.h"

namespace lockstep {

/// Aborts the whole job with one error message, no matter which or how many ranks fail or what the others are doing.
/// Errors are sent to rank 0, where a thread reports the first one and aborts the job.
class Alarm {
 public:
  using Witness = std::function<void(ExitStatus, const std::string& message)>;

  /// Collective; MPI must be running.
  Alarm();
  ~Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  /// Sends the error to rank 0 and ends the job. Any thread of any rank may call it.
  [[noreturn]] void raise(ExitStatus status, const std::string& message);

  /// Like raise(), but reports from this rank. Use it when rank 0 is known not to respond.
  [[noreturn]] void raise_here(ExitStatus status, const std::string& message);

  /// Sets a callback that receives the error on the rank that ends the job, before it exits. It may run on any thread,
  /// and must own everything that it uses.
  void set_witness(Witness witness);

  /// Sets a clean-up callback that the rank that ends the job calls after the witness, on any thread. It must own
  /// everything that it uses, must not throw, and must return quickly.
  void set_last_act(std::function<void()> act);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
