#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/core/error.h"

namespace lockstep {

/// Ends the whole job with one message, whichever and however many ranks fail, and whatever the others are doing.
/// Errors go to rank 0, where a thread reports the first and aborts the job.
class Alarm {
 public:
  using Witness = std::function<void(ExitStatus, const std::string& message)>;

  /// Collective; MPI must be running.
  Alarm();
  ~Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  /// Any thread of any rank may call it.
  [[noreturn]] void raise(ExitStatus status, const std::string& message);

  /// The same without asking rank 0, which is known not to answer.
  [[noreturn]] void raise_here(ExitStatus status, const std::string& message);

  /// The rank that ends the job calls its `witness` first, on any thread. It must own all that it uses.
  void set_witness(Witness witness);

  /// The rank that ends the job calls `act` after the witness, on any thread. It must own all that it uses, throw
  /// nothing and return soon.
  void set_last_act(std::function<void()> act);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
