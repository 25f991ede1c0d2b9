// lockstep-shield COMMAND...: runs the command with SIGTERM blocked. The job scripts start launchers with it, because a
// launcher that gets SIGTERM kills its ranks before they can save. A shell can only ignore a signal, and a launcher's
// own handler would undo that.

#include <unistd.h>

#include <csignal>
#include <cstdio>

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: lockstep-shield COMMAND...\n", stderr);
    return 2;
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 127;
}
