#pragma once

#include "lib/comm/communicator.h"
#include "lib/report/log.h"

namespace lockstep {

/// Logs this rank's notices (see lib/core/notices.h), and forgets them. It is for work that all ranks do alike.
void log_notices(Log& log);

/// Logs the notices of all ranks, for work that they have divided among them. Collective.
void log_notices_of_all_ranks(Communicator& comm, Log& log);

}  // namespace lockstep
