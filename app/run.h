#pragma once

#include "lib/family/entry.h"

namespace lockstep {

/// Runs the command line with these families, from starting MPI to returning the exit status. The first family is the
/// default.
int run(int argc, char** argv, Families families);

/// Ends the process after run(). A build for CPUs skips LibTorch's static destructors, which take a fifth of a short
/// command's time. A build for GPUs exits normally, because CUDA's profilers write their results at exit.
[[noreturn]] void exit_quickly(int status);

}  // namespace lockstep
