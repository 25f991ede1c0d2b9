// Replaces nccl_communicator.cpp in a CPU-only build.

#include "lib/comm/nccl_communicator.h"

namespace lockstep {

std::unique_ptr<Communicator> make_nccl_communicator(Communicator& /*host*/, const Device& /*device*/,
                                                     double /*timeout_seconds*/, Alarm& /*alarm*/) {
  fail("this trainer was built without NCCL");
}

}  // namespace lockstep
