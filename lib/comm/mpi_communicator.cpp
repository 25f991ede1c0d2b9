#include "lib/comm/mpi_communicator.h"

#include <optional>

#include "lib/comm/mpi_transfers.h"
#include "lib/comm/polling.h"
#include "lib/core/pulse.h"
#include "lib/core/timeline.h"
#include "lib/core/worker.h"

namespace lockstep {
namespace {

MPI_Datatype mpi_type(const at::Tensor& values) {
  switch (values.scalar_type()) {
    case at::kFloat:
      return MPI_FLOAT;
    case at::kDouble:
      return MPI_DOUBLE;
    case at::kLong:
      return MPI_INT64_T;
    default:
      fail("MPI cannot sum tensors of {}", c10::toString(values.scalar_type()));
  }
}

constexpr auto kMaxCount = static_cast<int64_t>(kMostMpiCount);

template <class Call>
int in_pieces(const at::Tensor& values, int64_t unit_bytes, const Call& call) {
  const auto count = static_cast<int64_t>(values.nbytes()) / unit_bytes;
  int status = MPI_SUCCESS;
  for (int64_t done = 0; done < count && status == MPI_SUCCESS; done += kMaxCount) {
    status = call(static_cast<char*>(values.data_ptr()) + done * unit_bytes,
                  static_cast<int>(std::min(kMaxCount, count - done)));
  }
  return status;
}

void check_tensor(const at::Tensor& values) {
  if (!values.is_cpu() || !values.is_contiguous()) fail("MPI collectives need contiguous CPU tensors");
}

std::span<std::byte> bytes_in(const at::Tensor& values) {
  return {static_cast<std::byte*>(values.data_ptr()), values.nbytes()};
}

std::vector<Message> messages_of(const std::vector<Transfer>& transfers) {
  std::vector<Message> messages;
  messages.reserve(transfers.size());
  for (const auto& [peer, values] : transfers) messages.push_back({peer, bytes_in(values)});
  return messages;
}

class MpiCommunicator : public Communicator {
 public:
  explicit MpiCommunicator(bool has_thread) : comm_(duplicate_world()), halving_sum_(comm_) {
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    MPI_Comm on_host = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &on_host), "start-up");
    MPI_Comm_rank(on_host, &local_rank_);
    MPI_Comm_free(&on_host);
    if (size_ > 1 && has_thread) worker_.emplace();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::string name() const override { return "MPI"; }
  bool is_first_on_host() const override { return local_rank_ == 0; }

  Pending all_reduce(const at::Tensor& values, Label label) override {
    check_tensor(values);
    return submit(label, [this, values, type = mpi_type(values)] {
      if (halving_sum_.serves(values.nbytes())) {
        halving_sum_(bytes_in(values), type);
        return MPI_SUCCESS;
      }
      if (values.nbytes() >= kLargeMessageBytes) wait_for_peers();
      return in_pieces(values, values.element_size(), [&](void* data, int count) {
        return MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, comm_);
      });
    });
  }

  Pending broadcast(const at::Tensor& values, Label label) override {
    check_tensor(values);
    return submit(label, [this, values] {
      return in_pieces(values, 1, [&](void* data, int count) { return MPI_Bcast(data, count, MPI_BYTE, 0, comm_); });
    });
  }

  Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) override {
    check_tensor(mine);
    check_tensor(all);
    if (all.nbytes() != mine.nbytes() * size_ || mine.nbytes() > kMaxCount) {
      fail("all_gather cannot gather {} bytes from each rank into a tensor of {} bytes", mine.nbytes(), all.nbytes());
    }
    return submit(label, [this, mine, all] {
      const auto count = static_cast<int>(mine.nbytes());
      if (count == 0) return MPI_SUCCESS;
      return MPI_Allgather(mine.data_ptr(), count, MPI_BYTE, all.data_ptr(), count, MPI_BYTE, comm_);
    });
  }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label) override {
    for (const Transfer& transfer : sends) check_tensor(transfer.values);
    for (const Transfer& transfer : receives) check_tensor(transfer.values);
    return submit(label, [this, sends, receives] {
      exchange_messages(comm_, messages_of(sends), messages_of(receives));
      return MPI_SUCCESS;
    });
  }

 private:
  /// A blocking collective polls without a break. So that it takes no time from computing while the other ranks are
  /// not ready for it, the wait for them comes first, at our own pace.
  void wait_for_peers() const {
    MPI_Request arrived = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibarrier(comm_, &arrived), "waiting for the other ranks");
    wait_for_all({&arrived, 1}, "waiting for the other ranks");
  }

  Pending submit(Label label, std::function<int()> call) {
    auto task = [label, call = std::move(call)] {
      const timeline::Scope scope(label.phase);
      if (const int status = call(); status != MPI_SUCCESS) check_mpi(status, label.text());
    };
    if (worker_) {
      const auto done = worker_->submit([task = std::move(task)] { polling::paced(task); });
      return Pending([label, done] {
        const pulse::Waiting waiting({label.phase, label.step});
        polling::await([&] { done.get(); });
      });
    }
    const pulse::Waiting waiting({label.phase, label.step});
    polling::await(task);
    return {};
  }

  MPI_Comm comm_;  // MPI_Finalize frees it: freeing is collective, and destructors never communicate.
  HalvingSum halving_sum_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  std::optional<Worker> worker_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator() { return std::make_unique<MpiCommunicator>(true); }
std::unique_ptr<Communicator> make_blocking_mpi_communicator() { return std::make_unique<MpiCommunicator>(false); }

}  // namespace lockstep
