#include "lib/comm/alarm.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "lib/comm/mpi_support.h"
#include "lib/core/outcome.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/core/worker.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 50ms;
constexpr auto kPatienceWithRoot = 10s;
constexpr auto kTimeForLastWords = 5s;

}  // namespace

struct Alarm::State {
  MPI_Comm comm = duplicate_world();
  int rank = 0;
  int size = 1;
  std::mutex mutex;  // The reporting thread never unlocks it, so there is only one report.
  Witness witness;
  std::function<void()> last_act;
  std::jthread listener;

  [[noreturn]] void report_and_abort(ExitStatus status, const std::string& text) {
    mutex.lock();
    // An error about input quotes the user's names. Other errors may be a library's, with several lines.
    const std::string message = printable(text, /*keeps_lines=*/status != ExitStatus::bad_input);
    std::thread([status] {  // A disk that hangs must not keep the job alive.
      std::this_thread::sleep_for(kTimeForLastWords);
      std::_Exit(static_cast<int>(status));
    })
        .detach();
    std::fflush(stdout);
    std::fputs(fmt::format("error: {}\n", message).c_str(), stderr);
    record_outcome(name_of(status));
    try {
      if (witness) witness(status, message);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a full disk must not hide the first error.
    }
    if (last_act) last_act();
    if (size == 1) MPI_Finalize();
    // mpirun ends the job when a rank exits, and prints one notice where MPI_Abort would add two. srun may not end the
    // job, so MPI_Abort is needed there.
    if (size > 1 && !environment_variable("OMPI_COMM_WORLD_SIZE")) MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
    std::_Exit(static_cast<int>(status));
  }

  // The message tag is the exit status. The thread polls, because a blocking receive would spin on a core.
  void listen(const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, kPollInterval)) {
      int arrived = 0;
      MPI_Status envelope;
      if (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &arrived, &envelope) != MPI_SUCCESS || arrived == 0) continue;
      int length = 0;
      MPI_Get_count(&envelope, MPI_CHAR, &length);
      std::string message(length, ' ');
      MPI_Recv(message.data(), length, MPI_CHAR, envelope.MPI_SOURCE, envelope.MPI_TAG, comm, MPI_STATUS_IGNORE);
      report_and_abort(static_cast<ExitStatus>(envelope.MPI_TAG), message);
    }
  }
};

Alarm::Alarm() : state_(std::make_unique<State>()) {
  MPI_Comm_rank(state_->comm, &state_->rank);
  MPI_Comm_size(state_->comm, &state_->size);
  if (state_->rank == 0 && state_->size > 1) {
    state_->listener = std::jthread([state = state_.get()](const std::stop_token& stop) { state->listen(stop); });
  }
}

Alarm::~Alarm() = default;

void Alarm::raise(ExitStatus status, const std::string& message) {
  State& state = *state_;
  const std::string located =
      state.size > 1 ? fmt::format("{} [rank {} on {}]", message, state.rank, host_name()) : message;
  if (state.rank != 0) {
    // The send is non-blocking: if rank 0 is dead or unreachable, this rank must still report and end the job.
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(located.data(), static_cast<int>(located.size()), MPI_CHAR, 0, static_cast<int>(status), state.comm,
              &request);
    for (auto waited = 0ms; waited < kPatienceWithRoot; waited += kPollInterval) {
      int sent = 0;
      MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
      std::this_thread::sleep_for(kPollInterval);
    }
  }
  state.report_and_abort(status, located);
}

void Alarm::raise_here(ExitStatus status, const std::string& message) { state_->report_and_abort(status, message); }

void Alarm::set_witness(Witness witness) {
  const std::scoped_lock lock(state_->mutex);
  state_->witness = std::move(witness);
}

void Alarm::set_last_act(std::function<void()> act) {
  const std::scoped_lock lock(state_->mutex);
  state_->last_act = std::move(act);
}

}  // namespace lockstep
