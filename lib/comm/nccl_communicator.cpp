#include "lib/comm/nccl_communicator.h"

#include <nccl.h>

#include <cstring>
#include <future>

#include "lib/comm/stream_watch.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

ncclDataType_t nccl_type(const at::Tensor& values) {
  switch (values.scalar_type()) {
    case at::kFloat:
      return ncclFloat32;
    case at::kDouble:
      return ncclFloat64;
    case at::kLong:
      return ncclInt64;
    default:
      fail("the NCCL all-reduce supports float32, float64 and int64, but got a tensor of {}",
           c10::toString(values.scalar_type()));
  }
}

std::string describe(ncclResult_t status) {
  const std::string detail = ncclGetLastError(nullptr);
  return fmt::format("NCCL failed: {}{}", ncclGetErrorString(status), detail.empty() ? "" : " (" + detail + ")");
}

ncclUniqueId share_unique_id(Communicator& host, Label label) {
  ncclUniqueId id{};
  if (const ncclResult_t status = host.is_root() ? ncclGetUniqueId(&id) : ncclSuccess; status != ncclSuccess) {
    fail("{}: {}", label.text(), describe(status));
  }
  const std::string bytes = broadcast_bytes(host, std::string(id.internal, sizeof id.internal), label);
  std::memcpy(id.internal, bytes.data(), sizeof id.internal);
  return id;
}

/// The NCCL communicator. The Alarm shares ownership, because it aborts NCCL after the job's objects are destroyed.
struct Handle {
  // Held for every call, since no thread may be inside NCCL during an abort. The calls do not block.
  std::timed_mutex mutex;
  ncclComm_t comm = nullptr;

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = ncclCommGetAsyncError(comm, &state);
    return status != ncclSuccess ? status : state;
  }

  std::optional<std::string> error() {
    const std::unique_lock lock(mutex, 10ms);
    const ncclResult_t now = lock ? state() : ncclInProgress;
    return now == ncclSuccess || now == ncclInProgress ? std::nullopt : std::optional(describe(now));
  }
};

// Aborts NCCL, which releases kernels that wait for a peer. The abort can itself hang while a CUDA graph holds
// collectives, so it is given only two seconds.
void abort_briefly(const std::shared_ptr<Handle>& handle, const Device& device) {
  std::packaged_task<void()> abort([handle, device] {
    device.enter_on_this_thread();
    handle->mutex.lock();  // Never unlocked.
    if (handle->comm != nullptr) ncclCommAbort(handle->comm);
  });
  const std::future<void> done = abort.get_future();
  std::thread(std::move(abort)).detach();
  done.wait_for(2s);
}

class NcclCommunicator : public Communicator {
 public:
  NcclCommunicator(Communicator& host, const Device& device, double timeout_seconds, Alarm& alarm)
      : rank_(host.rank()), size_(host.size()), device_(device), timeout_seconds_(timeout_seconds) {
    constexpr Label kStart{"starting NCCL"};
    alarm.set_last_act([handle = handle_, device] { abort_briefly(handle, device); });
    const ncclUniqueId id = share_unique_id(host, kStart);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;  // Otherwise a missing rank would block us inside NCCL, beyond any timeout or abort.
    complete(kStart, [&] { return ncclCommInitRankConfig(&handle_->comm, size_, id, rank_, &config); });
    watch_.emplace(device, timeout_seconds, [handle = handle_] { return handle->error(); }, alarm);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool can_be_captured() const override { return true; }

  std::string name() const override {
    int version = 0;
    ncclGetVersion(&version);
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  Pending all_reduce(const at::Tensor& values, Label label) override {
    return enqueue(label, {values}, [&, type = nccl_type(values)](cudaStream_t stream) {
      return ncclAllReduce(values.data_ptr(), values.data_ptr(), values.numel(), type, ncclSum, handle_->comm, stream);
    });
  }

  Pending broadcast(const at::Tensor& values, Label label) override {
    return enqueue(label, {values}, [&](cudaStream_t stream) {
      return ncclBroadcast(values.data_ptr(), values.data_ptr(), values.nbytes(), ncclUint8, /*root=*/0, handle_->comm,
                           stream);
    });
  }

  Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) override {
    if (all.nbytes() != mine.nbytes() * size_)
      fail("all_gather cannot gather {} bytes from each rank into a tensor of {} bytes", mine.nbytes(), all.nbytes());
    return enqueue(label, {mine, all}, [&](cudaStream_t stream) {
      return ncclAllGather(mine.data_ptr(), all.data_ptr(), mine.nbytes(), ncclUint8, handle_->comm, stream);
    });
  }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label) override {
    std::vector<at::Tensor> tensors;
    for (const auto* transfers : {&sends, &receives}) {
      for (const Transfer& transfer : *transfers) tensors.push_back(transfer.values);
    }
    return enqueue(label, tensors, [&](cudaStream_t stream) {
      ncclResult_t status = ncclGroupStart();
      const auto start_all = [&](const std::vector<Transfer>& transfers, const auto start) {
        for (const auto& [peer, values] : transfers) {
          if ((status != ncclSuccess && status != ncclInProgress) || values.numel() == 0) continue;
          status = start(values.data_ptr(), values.nbytes(), ncclUint8, peer, handle_->comm, stream);
        }
      };
      start_all(receives, ncclRecv);
      start_all(sends, ncclSend);
      const ncclResult_t ended = ncclGroupEnd();
      return status == ncclSuccess || status == ncclInProgress ? ended : status;
    });
  }

  void note_replay(Label label) override { watch_.value().expect(Event(device_.compute_stream()), label); }

  void close() override {
    device_.wait_until_idle();
    watch_.reset();
    complete({"closing NCCL"}, [&] { return ncclCommFinalize(handle_->comm); });
    const std::scoped_lock lock(handle_->mutex);
    ncclCommDestroy(std::exchange(handle_->comm, nullptr));
  }

 private:
  Pending enqueue(Label label, std::vector<at::Tensor> tensors, const std::function<ncclResult_t(cudaStream_t)>& call) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.device() != device_.id() || !tensor.is_contiguous()) fail("NCCL needs contiguous tensors on its GPU");
    }
    if (std::ranges::none_of(tensors, &at::Tensor::numel)) return {};
    const c10::Stream stream = device_.collective_stream();
    Event(device_.compute_stream()).precede(stream);
    complete(label, [&] { return call(static_cast<cudaStream_t>(gpu::native_handle(stream))); });
    const Event done(stream);
    // Querying an event that was recorded during graph capture is an error.
    if (!gpu::is_capturing()) watch_.value().expect(done, label);
    // Holding the tensors keeps the allocator from reusing them before the compute stream is ordered after `done`.
    return Pending([done, compute = device_.compute_stream(), tensors = std::move(tensors)] { done.precede(compute); });
  }

  /// Makes a non-blocking NCCL call and polls until it has taken effect. Only then is its kernel on the stream.
  void complete(Label label, const std::function<ncclResult_t()>& call) {
    const Stopwatch stopwatch;
    std::unique_lock lock(handle_->mutex);
    ncclResult_t status = call();
    while (status == ncclInProgress) {
      lock.unlock();
      if (stopwatch.seconds() > timeout_seconds_) {
        fail(
            "{}: NCCL did not reach all ranks within train.timeout_seconds={}. Set NCCL_DEBUG=INFO to see how it tries "
            "to connect, and NCCL_SOCKET_IFNAME to choose the network interface",
            label.text(), timeout_seconds_);
      }
      // Queueing a collective takes microseconds, and connecting takes seconds.
      stopwatch.seconds() < 1e-3 ? std::this_thread::yield() : std::this_thread::sleep_for(200us);
      lock.lock();
      status = handle_->state();
    }
    if (status != ncclSuccess) {
      fail(
          "{}: {}. If each task is confined to its own GPU, request GPUs per node instead; or set train.transport=mpi "
          "to run without NCCL",
          label.text(), describe(status));
    }
  }

  int rank_;
  int size_;
  const Device& device_;
  double timeout_seconds_;
  std::shared_ptr<Handle> handle_ = std::make_shared<Handle>();
  std::optional<StreamWatch> watch_;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(Communicator& host, const Device& device, double timeout_seconds,
                                                     Alarm& alarm) {
  return std::make_unique<NcclCommunicator>(host, device, timeout_seconds, alarm);
}

}  // namespace lockstep
