#include "lib/comm/staged_communicator.h"

#include <ATen/ATen.h>

#include "lib/comm/mpi_communicator.h"
#include "lib/core/worker.h"

namespace lockstep {
namespace {

// LibTorch caches freed pinned memory, so only the first step pays for pinning.
at::Tensor pinned_like(const at::Tensor& values) {
  return gpu::pinned_bytes(static_cast<int64_t>(values.nbytes())).view(values.scalar_type()).view(values.sizes());
}

at::Tensor start_download(const at::Tensor& values) { return pinned_like(values).copy_(values, /*non_blocking=*/true); }

class StagedCommunicator : public Communicator {
 public:
  explicit StagedCommunicator(const Device& device) : device_(device) {
    worker_.submit([this] { device_.enter_on_this_thread(); }).get();
  }

  int rank() const override { return host_->rank(); }
  int size() const override { return host_->size(); }
  std::string name() const override { return "MPI through pinned memory"; }

  Pending all_reduce(const at::Tensor& values, Label label) override {
    const at::Tensor staged = start_download(values);
    return relay([=, this] { return host_->all_reduce(staged, label); }, {{staged, values}});
  }

  Pending broadcast(const at::Tensor& values, Label label) override {
    const at::Tensor staged = start_download(values);
    return relay([=, this] { return host_->broadcast(staged, label); }, {{staged, values}});
  }

  Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) override {
    const at::Tensor staged_mine = start_download(mine);
    const at::Tensor staged_all = pinned_like(all);
    return relay([=, this] { return host_->all_gather(staged_mine, staged_all, label); }, {{staged_all, all}});
  }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label) override {
    std::vector<Transfer> staged_sends = sends;
    std::vector<Transfer> staged_receives = receives;
    std::vector<Result> results;
    for (Transfer& transfer : staged_sends) transfer.values = start_download(transfer.values);
    for (Transfer& transfer : staged_receives)
      transfer.values = results.emplace_back(Result{pinned_like(transfer.values), transfer.values}).staged;
    return relay([=, this] { return host_->exchange(staged_sends, staged_receives, label); }, results);
  }

 private:
  struct Result {
    at::Tensor staged;
    at::Tensor on_device;
  };

  /// Runs `collective` on the worker thread once the copies to the host are complete, while the caller queues more
  /// work.
  Pending relay(std::function<Pending()> collective, const std::vector<Result>& results) {
    const auto done =
        worker_.submit([downloaded = Event(device_.compute_stream()), collective = std::move(collective)] {
          downloaded.wait();
          collective().wait();
        });
    return Pending([done, results] {
      done.get();
      for (const Result& result : results) result.on_device.copy_(result.staged, /*non_blocking=*/true);
    });
  }

  const Device& device_;
  // A separate communicator, because the job's other collectives come from another thread, in no fixed order with
  // these.
  std::unique_ptr<Communicator> host_ = make_mpi_communicator();
  Worker worker_;
};

class LoneCommunicator : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::string name() const override { return "one rank alone"; }
  bool can_be_captured() const override { return true; }

  Pending all_reduce(const at::Tensor& /*values*/, Label /*label*/) override { return {}; }
  Pending broadcast(const at::Tensor& /*values*/, Label /*label*/) override { return {}; }
  Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label /*label*/) override {
    all.view(mine.sizes()).copy_(mine);
    return {};
  }
};

}  // namespace

std::unique_ptr<Communicator> make_staged_communicator(const Device& device) {
  return std::make_unique<StagedCommunicator>(device);
}

std::unique_ptr<Communicator> make_lone_communicator() { return std::make_unique<LoneCommunicator>(); }

}  // namespace lockstep
