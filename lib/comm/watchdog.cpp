#include "lib/comm/watchdog.h"

#include <atomic>

#include "lib/comm/communicator.h"
#include "lib/comm/mpi_support.h"
#include "lib/core/pulse.h"
#include "lib/core/signals.h"
#include "lib/core/worker.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 50ms;
constexpr double kBetweenBeats = 0.4;
constexpr double kRollCallSeconds = 2;  // In which the deputies hear from all ranks that still respond.
constexpr double kPatienceWithDeputies = 12;

Heartbeat::Text text_of(const pulse::Activity& activity) {
  Heartbeat::Text text{};
  Label{activity.what, activity.step}.text().copy(text.data(), text.size() - 1);
  return text;
}

}  // namespace

class Watchdog::Watch {
 public:
  explicit Watch(Alarm& alarm) : alarm_(alarm) {
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    hears_all_ = rank_ == 0 || std::ranges::count(deputies(size_), rank_) > 0;
    reports_.resize(size_);
    outboxes_.resize(size_);
    sent_.resize(size_);
  }

  void start(const Deadlines& deadlines, const Topology& topology) {
    thread_ = {};
    deadlines_ = deadlines;
    pulse::set_watched();
    for (int rank = 0; rank < size_; ++rank) reports_[rank].host = topology.placement(rank).host;
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  // MPI requires every message to be received before it shuts down.
  void close() {
    thread_ = {};
    int64_t expected = 0;
    check_mpi(MPI_Reduce_scatter_block(sent_.data(), &expected, 1, MPI_INT64_T, MPI_SUM, comm_), "shutting down");
    while (received_ < expected) receive();
    for (Outbox& outbox : outboxes_) MPI_Wait(&outbox.request, MPI_STATUS_IGNORE);
  }

  std::atomic<bool> heard_of_signal = false;

 private:
  struct Outbox {
    Heartbeat heartbeat;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void run(const std::stop_token& stop) {
    double since_sent = kBetweenBeats;
    for (Stopwatch clock; sleep_unless_stopped(stop, kPollInterval);) {
      // A job that was suspended as a whole has not hung, so a jump of the clock does not count.
      const double seconds = std::min(clock.seconds(), 0.5);
      clock.restart();
      for (RankReport& report : std::span(reports_).first(hears_all_ ? size_ : 1)) report.silent_seconds += seconds;
      receive();
      const Heartbeat mine = take_pulse(seconds);

      since_sent += seconds;
      if (since_sent < kBetweenBeats) continue;
      since_sent = 0;
      for (const int peer : heartbeat_peers(rank_, size_, reports_[0].silent_seconds > kShortestSilence))
        send(mine, peer);
      if (!is_judge(mine)) continue;
      if (const auto hang = find_hang(reports_, deadlines_)) alarm_.raise_here(ExitStatus::failed, *hang);
    }
  }

  Heartbeat take_pulse(double seconds) {
    const pulse::Reading now = pulse::read();
    idle_seconds_ = std::exchange(beats_, now.beats) == now.beats ? idle_seconds_ + seconds : 0;
    if (caught_stop_signal()) heard_of_signal = true;
    reports_[rank_].silent_seconds = 0;
    return reports_[rank_].last.emplace(Heartbeat{text_of(now.activity),
                                                  now.awaited ? text_of(*now.awaited) : Heartbeat::Text{},
                                                  idle_seconds_, now.pace == pulse::Pace::slow, heard_of_signal});
  }

  bool is_judge(const Heartbeat& mine) const {
    if (rank_ == 0) return true;
    if (reports_[0].silent_seconds < kShortestSilence + kRollCallSeconds) return false;
    // If no deputy has ended the job by now, all of them are lost too.
    if (!hears_all_) return mine.idle_seconds > deadlines_.timeout_seconds + kPatienceWithDeputies;
    return std::ranges::all_of(deputies(size_), [&](int other) {
      return other >= rank_ || reports_[other].silent_seconds > kShortestSilence;
    });
  }

  // Never blocks. Errors are ignored, because the peer notices the missing heartbeats.
  void send(const Heartbeat& heartbeat, int peer) {
    Outbox& outbox = outboxes_[peer];
    int is_free = 0;
    if (MPI_Test(&outbox.request, &is_free, MPI_STATUS_IGNORE) != MPI_SUCCESS || is_free == 0) return;
    outbox.heartbeat = heartbeat;
    if (MPI_Isend(&outbox.heartbeat, sizeof(Heartbeat), MPI_BYTE, peer, /*tag=*/0, comm_, &outbox.request) ==
        MPI_SUCCESS)
      ++sent_[peer];
  }

  void receive() {
    MPI_Status envelope;
    // Probe twice: a probe that finds nothing may itself have just fetched a message from the network.
    for (int misses = 0, arrived = 0; size_ > 1 && misses < 2;) {
      if (MPI_Iprobe(MPI_ANY_SOURCE, /*tag=*/0, comm_, &arrived, &envelope) != MPI_SUCCESS || arrived == 0) {
        ++misses;
        continue;
      }
      const int peer = envelope.MPI_SOURCE;
      Heartbeat& heartbeat = reports_[peer].last.emplace();
      MPI_Recv(&heartbeat, sizeof heartbeat, MPI_BYTE, peer, /*tag=*/0, comm_, MPI_STATUS_IGNORE);
      ++received_;
      reports_[peer].silent_seconds = 0;
      // While rank 0 responds, the other ranks send only to rank 0, so their silence means nothing here.
      for (int other = 1; peer == 0 && hears_all_ && other < size_; ++other) {
        reports_[other].last.reset();
        reports_[other].silent_seconds = 0;
      }
      if (heartbeat.is_signalled) heard_of_signal = true;
    }
  }

  Alarm& alarm_;
  MPI_Comm comm_ = duplicate_world();
  int rank_ = 0;
  int size_ = 1;
  Deadlines deadlines_;
  std::vector<RankReport> reports_;
  std::vector<Outbox> outboxes_;
  std::vector<int64_t> sent_;
  int64_t received_ = 0;
  uint64_t beats_ = 0;
  double idle_seconds_ = 0;
  bool hears_all_ = false;  // Whether this is rank 0 or a deputy.
  std::jthread thread_;     // Declared last, so that the thread stops before the other members are destroyed.
};

Watchdog::Watchdog(Alarm& alarm) : watch_(std::make_unique<Watch>(alarm)) {}
Watchdog::~Watchdog() = default;

void Watchdog::watch(const Deadlines& deadlines, const Topology& topology) { watch_->start(deadlines, topology); }
bool Watchdog::has_heard_of_signal() const { return watch_->heard_of_signal; }
void Watchdog::announce_stop() { watch_->heard_of_signal = true; }
void Watchdog::close() { watch_->close(); }

}  // namespace lockstep
