#include "app/run.h"

#include <omp.h>
#include <torch/version.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "app/command.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/data/notice_log.h"

namespace lockstep {
namespace {

std::string overview(const std::vector<Command>& commands) {
  std::string text = "usage: [mpirun -np N] trainer [COMMAND] ...\n\n";
  for (const Command& command : commands) text += fmt::format("  {:9} {}\n", command.name, command.summary);
  return text +
         "\nWithout a command it trains: trainer -f CONFIG [-o RUN] [KEY=VALUE ...]\n"
         "`trainer COMMAND --help` describes a command, and `trainer --version` describes the build.";
}

bool is_flag_or_setting(std::string_view word) { return word.starts_with('-') || word.find('=') != std::string::npos; }

/// Removes the command's name from `arguments`, if it is there.
const Command& choose_command(const std::vector<Command>& commands, std::vector<std::string>& arguments) {
  const std::string first = arguments.front();
  if (is_flag_or_setting(first)) return commands.front();
  arguments.erase(arguments.begin());
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == first) return command;
    names.push_back(command.name);
  }
  const std::string hint = suggestion(first, names);
  bad_input("unknown command '{}'{}", first,
            hint.empty() ? "; to train, write trainer -f CONFIG, and see --help for the rest" : hint);
}

ExitStatus dispatch(std::vector<std::string> arguments, const Context& context) {
  const std::vector<Command> commands{train_command(),
                                      pack_command(context.families),
                                      eval_command(),
                                      predict_command(),
                                      score_command(context.families),
                                      export_command(),
                                      inspect_command(),
                                      bench_command(),
                                      doctor_command(),
                                      report_command(),
                                      self_test_command(),
                                      settings_command()};
  if (arguments.empty() || arguments.front() == "--help" || arguments.front() == "-h") {
    context.log.paragraphs(overview(commands));
    return arguments.empty() ? ExitStatus::bad_input : ExitStatus::finished;
  }
  if (arguments.front() == "--version") {
    context.log.info("Lockstep {} ({}), LibTorch {}, {}, {}", version(), commit(), TORCH_VERSION, mpi_version(),
                     gpu::toolkit().value_or("for CPUs only"));
    return ExitStatus::finished;
  }
  const Command& command = choose_command(commands, arguments);
  std::vector<std::string> families;
  for (const FamilyEntry& family : context.families) families.push_back(family.name);
  require_agreement(context.world.comm, {{"the list of families", families}, {"the command", command.name}},
                    "give all ranks one program and one command line");
  const Arguments parsed = command.parse(arguments);
  if (parsed.has("help")) {
    context.log.paragraphs(command.help());
    return ExitStatus::finished;
  }
  try {
    const ExitStatus status = command.run(parsed, context);
    log_notices(context.log);
    return status;
  } catch (const InputError&) {
    log_notices(context.log);  // They may explain the error.
    throw;
  }
}

}  // namespace

int run(int argc, char** argv, Families families) {
  // A signal that comes while MPI starts is answered after the first step.
  if (argc > 1 && (is_flag_or_setting(argv[1]) || std::string_view(argv[1]) == "train")) catch_stop_signals();
  return run_on_all_ranks([&](World& world) {
    Log log(world.comm.is_root());
    return dispatch({argv + 1, argv + argc}, {families, world, log});
  });
}

void exit_quickly(int status) {
  if (gpu::toolkit()) std::exit(status);
  std::fflush(nullptr);
#ifdef KMP_VERSION_MAJOR
  // LLVM's OpenMP keeps a file for each process in /dev/shm, which its skipped destructor would have removed. GNU's
  // keeps none, and lacks this function before GCC 9.
  omp_pause_resource_all(omp_pause_hard);
#endif
  std::_Exit(status);
}

}  // namespace lockstep
