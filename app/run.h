#pragma once

#include "lib/family/entry.h"

namespace lockstep {

/// The whole program for these families, from starting MPI to its exit status. The first family is the default.
int run(int argc, char** argv, Families families);

}  // namespace lockstep
