#pragma once

#include "lib/family/entry.h"

namespace lockstep {

/// Runs the command line with these families, from starting MPI to returning the exit status. The first family is the
/// default.
int run(int argc, char** argv, Families families);

}  // namespace lockstep
