#include "test/simulated_gpu/streams.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "lib/core/process.h"
#include "lib/core/text.h"

namespace lockstep::simulation {
namespace {

struct Queued {
  Task task;
  bool is_copy = false;  // Only those may run on another thread than the main one.
};

struct Stream {
  std::deque<Queued> queue;
  std::atomic<int64_t> finished = 0;
  int64_t kernels_awaited = 0;
  int64_t end() const { return finished + std::ssize(queue); }
};

struct Mark {
  c10::StreamId stream = 0;
  int64_t position = 0;
  int64_t kernels = 0;
  bool is_captured = false;
};

struct Card {
  std::recursive_mutex mutex;
  std::array<Stream, 4> streams;
  std::map<const void*, Memory*> memories;
  int64_t kernels = 0;
  int64_t kernels_awaited_by_host = 0;
  int64_t stalls = 0;
  int64_t used = 0;
  int64_t peak = 0;
  std::vector<Task>* recording = nullptr;
  std::map<c10::StorageImpl*, std::pair<c10::Storage, std::string>> before_capture;
};

// Never destroyed, because static tensors are freed after all else.
Card& card = *new Card;
thread_local c10::StreamId stream_of_thread = 0;
thread_local c10::DeviceIndex index_of_thread = 0;

bool is_main_thread() { return gettid() == getpid(); }

/// Whether the stream has got to `position`.
bool advance(Stream& stream, int64_t position) {
  while (stream.finished < position) {
    if (!is_main_thread() && !stream.queue.front().is_copy) return false;
    stream.queue.front().task();
    stream.queue.pop_front();
    ++stream.finished;
  }
  return true;
}

void finish(Stream& stream) { advance(stream, stream.end()); }

void queue_late(c10::StreamId id, const Memories& used, Queued queued) {
  const std::scoped_lock lock(card.mutex);
  Stream& stream = card.streams[id];
  for (const Memory* memory : used) {
    TORCH_CHECK(memory->last_kernel <= std::max(stream.kernels_awaited, card.kernels_awaited_by_host),
                "simulated GPU: stream ", id, " uses memory without waiting for a kernel that used it");
  }
  // As with LibTorch's allocator, memory that is freed stays in place for the work that is queued.
  std::vector<c10::Storage> kept(used.size());
  std::ranges::transform(used, kept.begin(), &Memory::bytes);
  queued.task = [task = queued.task, kept] { task(); };
  if (card.recording != nullptr) queued.task = [task = queued.task] { card.recording->push_back(task); };
  stream.queue.push_back(std::move(queued));
}

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kPrivateUse1; }
  c10::DeviceIndex deviceCount() const noexcept override { return 8; }
  c10::Device getDevice() const override { return {type(), index_of_thread}; }
  void setDevice(c10::Device device) const override { index_of_thread = device.index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { index_of_thread = device.index(); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {type(), std::exchange(index_of_thread, device.index())};
  }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, stream_of_thread);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return c10::Stream(c10::Stream::UNSAFE, stream.device(), std::exchange(stream_of_thread, stream.id()));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_high_priority*/) const override {
    static c10::StreamId last = 0;
    return c10::Stream(c10::Stream::UNSAFE, device, ++last);
  }

  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark*>(event);
  }
  void record(void** event, const c10::Stream& on, c10::DeviceIndex /*index*/, c10::EventFlag /*flag*/) const override {
    const std::scoped_lock lock(card.mutex);
    const Stream& stream = card.streams[on.id()];
    delete static_cast<Mark*>(*event);
    *event = new Mark{on.id(), stream.end(), stream.kernels_awaited, card.recording != nullptr};
  }
  void block(void* event, const c10::Stream& on) const override {
    const std::scoped_lock lock(card.mutex);
    const Mark mark = *static_cast<Mark*>(event);
    TORCH_CHECK(mark.is_captured == (card.recording != nullptr),
                "simulated GPU: an event crosses the edge of a capture");
    Stream& stream = card.streams[on.id()];
    stream.kernels_awaited = std::max(stream.kernels_awaited, mark.kernels);
    stream.queue.push_back({[mark] { advance(card.streams[mark.stream], mark.position); }});
  }
  bool queryEvent(void* event) const override {
    const Mark mark = *static_cast<Mark*>(event);
    TORCH_CHECK(!mark.is_captured, "simulated GPU: a captured event was queried");
    // The main thread may hang in a collective, and a query never blocks.
    if (Stream& stream = card.streams[mark.stream]; stream.finished < mark.position) {
      const std::unique_lock lock(card.mutex, std::try_to_lock);
      if (!lock || !advance(stream, mark.position)) return false;
    }
    if (is_main_thread()) card.kernels_awaited_by_host = std::max(card.kernels_awaited_by_host, mark.kernels);
    return true;
  }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex index) const override { return index == index_of_thread; }
};

[[maybe_unused]] const bool registered = [] {
  c10::register_privateuse1_backend("simulated");
  c10::impl::registerDeviceGuard(c10::kPrivateUse1, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  return true;
}();

}  // namespace

Memory::Memory(c10::Storage storage)
    : bytes(std::move(storage)), address(bytes.data()), size(static_cast<int64_t>(bytes.nbytes())) {
  const std::scoped_lock lock(card.mutex);
  TORCH_CHECK_WITH(OutOfMemoryError, card.used + size <= capacity_bytes(), "simulated GPU: tried to allocate ", size);
  last_kernel = card.kernels;  // The allocator may have had it from any tensor so far.
  card.memories[address] = this;
  card.peak = std::max(card.peak, card.used += size);
}

Memory::~Memory() {
  const std::scoped_lock lock(card.mutex);
  if (const auto entry = card.memories.find(address); entry != card.memories.end() && entry->second == this)
    card.memories.erase(entry);
  card.used -= size;
}

Memory* Memory::at(const void* address) {
  const std::scoped_lock lock(card.mutex);
  const auto after = card.memories.upper_bound(address);
  Memory* memory = after == card.memories.begin() ? nullptr : std::prev(after)->second;
  TORCH_CHECK(memory != nullptr && address < static_cast<const char*>(memory->address) + memory->size,
              "simulated GPU: an address is not on the card");
  return memory;
}

int64_t capacity_bytes() {
  static const int64_t bytes = parse_integer(environment_variable("LOCKSTEP_SIMULATED_BYTES").value_or("16e9")).value();
  return bytes;
}

int64_t used_bytes() { return card.used; }
int64_t peak_bytes() { return card.peak; }
int64_t host_stalls() { return card.stalls; }
bool is_capturing() { return card.recording != nullptr; }
c10::StreamId current_stream() { return stream_of_thread; }

void run_kernel(const Memories& used, const Task& first, const Task& again) {
  const std::scoped_lock lock(card.mutex);
  Stream& stream = card.streams[stream_of_thread];
  TORCH_CHECK(stream.kernels_awaited == card.kernels, "simulated GPU: kernels run on two streams at once");
  finish(stream);
  stream.kernels_awaited = ++card.kernels;
  for (Memory* memory : used) {
    memory->last_kernel = card.kernels;
    if (card.recording == nullptr) continue;
    // A capture must run the kernel to learn the shapes of its results, and undoes it afterwards.
    const c10::Storage& bytes = memory->bytes;
    card.before_capture.try_emplace(bytes.unsafeGetStorageImpl(), bytes,
                                    std::string_view(static_cast<const char*>(bytes.data()), bytes.nbytes()));
  }
  first();
  if (card.recording != nullptr) card.recording->push_back(again);
}

void queue_copy(const Memories& used, Task copy) {
  queue_late(stream_of_thread, used, {std::move(copy), /*is_copy=*/true});
}

void queue_collective(c10::StreamId stream, const Memories& used, Task collective) {
  queue_late(stream, used, {std::move(collective)});
}

void stall_host() {
  const std::scoped_lock lock(card.mutex);
  TORCH_CHECK(card.recording == nullptr, "simulated GPU: the host waited for the card during a capture");
  finish(card.streams[stream_of_thread]);
  ++card.stalls;
}

Task capture(const Task& work) {
  TORCH_CHECK(stream_of_thread != 0, "simulated GPU: the default stream cannot be captured");
  const auto tasks = std::make_shared<std::vector<Task>>();
  std::unique_lock lock(card.mutex);
  for (Stream& stream : card.streams) finish(stream);
  card.recording = tasks.get();
  lock.unlock();
  work();
  lock.lock();
  finish(card.streams[stream_of_thread]);
  for (const Stream& stream : card.streams) {
    TORCH_CHECK(stream.queue.empty(), "simulated GPU: a stream was not joined before the capture ended");
  }
  card.recording = nullptr;
  for (const auto& [key, saved] : std::exchange(card.before_capture, {})) {
    std::ranges::copy(saved.second, static_cast<char*>(saved.first.mutable_data()));
  }
  return [tasks] {
    queue_late(stream_of_thread, {}, {[tasks] {
                 for (const Task& task : *tasks) task();
               }});
  };
}

}  // namespace lockstep::simulation
