#pragma once

// The benchmarks that repeat their measurements. `words` are the KEY=VALUE settings.

#include "app/command.h"

namespace lockstep {

/// `trainer bench suite`
ExitStatus run_suite(const Arguments& arguments, const std::vector<std::string>& words, const Context& context);

/// `trainer bench target`
ExitStatus run_time_to_target(const Arguments& arguments, const std::vector<std::string>& words,
                              const Context& context);

}  // namespace lockstep
