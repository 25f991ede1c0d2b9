#include "lib/report/terminal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "lib/core/files.h"
#include "lib/core/process.h"

namespace lockstep {
namespace {

int columns_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// Returns the process ID of the mpirun among our ancestors, or 0 if there is none, as on a remote host.
int find_mpirun() {
  for (int process = getppid(); process > 1;) {
    std::ifstream status(fmt::format("/proc/{}/status", process));
    std::string word;
    std::string name;
    status >> word >> name;
    if (name == "prterun" || name == "prte" || name == "mpirun" || name == "mpiexec" || name == "orterun")
      return process;
    while (status >> word && word != "PPid:") {
    }
    if (!(status >> process)) break;
  }
  return 0;
}

}  // namespace

int terminal_columns() {
  if (isatty(STDOUT_FILENO) == 0 || environment_variable("TERM").value_or("dumb") == "dumb") return 0;
  if (!environment_variable("OMPI_COMM_WORLD_SIZE")) return columns_of(STDOUT_FILENO);

  // mpirun gives every rank a pseudo-terminal, even in a batch job, so check where mpirun's own output goes.
  const Path output = fmt::format("/proc/{}/fd/1", find_mpirun());
  std::error_code ignored;
  if (!is_character_file(output, ignored)) return 0;
  const int descriptor = open(output.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int columns = columns_of(descriptor);
  close(descriptor);
  return columns;
}

}  // namespace lockstep
