#include "test/simulated_gpu/fibres.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <numeric>
#include <random>
#include <span>

#include "lib/core/error.h"

namespace lockstep::kernels {

constexpr size_t kMostSharedBytes = 48 << 10;
alignas(16) unsigned char block_memory[kMostSharedBytes];  // NOLINT(*-avoid-c-arrays): as the kernels declare it.

}  // namespace lockstep::kernels

namespace lockstep::simulation {
namespace {

namespace context = boost::context;

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr unsigned char kPoison = 0xff;  // NaN in every floating-point type.

/// The first rule that the running kernel has broken.
const char* broken_rule = nullptr;

void note_broken(const char* rule) {
  if (broken_rule == nullptr) broken_rule = rule;
}

struct Barrier {
  unsigned arrived = 0;
  unsigned releases = 0;
};

std::vector<unsigned> in_scheduled_order(unsigned count) {
  static std::mt19937 random(count);
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (schedule().order == Schedule::Order::reversed) std::ranges::reverse(numbers);
  if (schedule().order == Schedule::Order::random) std::ranges::shuffle(numbers, random);
  return numbers;
}

class Block {
 public:
  explicit Block(const Grid& grid) : grid_(grid), order_(in_scheduled_order(grid.threads.x)), threads_(order_.size()) {}

  void run() {
    fences_.clear();
    signals_.clear();
    for (size_t started = 0; started < order_.size();) start_fibre(started);
    for (bool has_progressed = true; has_progressed && waiting_ > 0;) {
      if (schedule().order == Schedule::Order::random) order_ = in_scheduled_order(order_.size());
      has_progressed = false;
      for (const unsigned number : order_) has_progressed |= resume(number);
    }
    if (waiting_ > 0) note_broken("some threads of a block wait at a barrier or a shuffle that others never reach");
    for (const Moment& signal : signals_) check_signal(signal);
  }

  bool has_ended() const { return waiting_ == 0; }

  void wait_for_block() { wait_at(of_block_, order_.size()); }

  uint64_t exchange(uint64_t value, int mask) {
    // Two slots are used in turn, because a thread may reach the next shuffle before the others have read this one.
    const unsigned me = threadIdx.x;
    Barrier& of_warp = of_warps_[me / kWarp];
    const unsigned slot = of_warp.releases % 2;
    threads_[me].offered[slot] = value;
    wait_at(of_warp, kWarp);
    return threads_.at(me ^ mask).offered[slot];
  }

  void note_fence() { fences_.push_back({threadIdx.x, of_block_.releases}); }
  void note_signal() { signals_.push_back({threadIdx.x, of_block_.releases}); }

 private:
  struct Thread {
    context::fiber parked;
    const Barrier* barrier = nullptr;
    unsigned releases_seen = 0;
    std::array<uint64_t, 2> offered{};
  };
  struct Moment {
    unsigned thread;
    unsigned barriers_passed;
  };

  // A fibre whose thread ends without waiting goes on to the next thread, so simple kernels need few switches.
  void start_fibre(size_t& started) {
    static context::pooled_fixedsize_stack stacks(64 << 10);
    context::fiber fibre(std::allocator_arg, stacks, [&](context::fiber&& scheduler) {
      scheduler_ = std::move(scheduler);
      while (started < order_.size()) {
        threadIdx.x = order_[started++];
        grid_.kernel();
      }
      return std::move(scheduler_);
    });
    switch_to(std::move(fibre));
  }

  bool resume(unsigned number) {
    Thread& thread = threads_[number];
    if (!thread.parked || thread.barrier->releases == thread.releases_seen) return false;
    threadIdx.x = number;
    --waiting_;
    switch_to(std::move(thread.parked));
    return true;
  }

  void switch_to(context::fiber fibre) {
    context::fiber unfinished = std::move(fibre).resume();
    if (unfinished) ++waiting_;
    threads_[threadIdx.x].parked = std::move(unfinished);
  }

  void wait_at(Barrier& barrier, size_t threads) {
    threads_[threadIdx.x].barrier = &barrier;
    threads_[threadIdx.x].releases_seen = barrier.releases;
    if (++barrier.arrived == threads) barrier = {0, barrier.releases + 1};
    scheduler_ = std::move(scheduler_).resume();
  }

  // Blocks do not run at the same time here, so no other block could notice a signal that comes too early.
  void check_signal(const Moment& signal) const {
    const auto is_earlier = [&](const Moment& fence) { return fence.barriers_passed < signal.barriers_passed; };
    const auto races = [&](const Moment& fence) {
      return fence.barriers_passed == signal.barriers_passed && fence.thread != signal.thread;
    };
    if (std::ranges::none_of(fences_, is_earlier) || std::ranges::any_of(fences_, races))
      note_broken("a block signals others without a __threadfence() and then a barrier before the signal");
  }

  const Grid& grid_;
  std::vector<unsigned> order_;
  context::fiber scheduler_;
  Barrier of_block_;
  std::array<Barrier, kMostThreads / kWarp> of_warps_;
  std::vector<Thread> threads_;
  int waiting_ = 0;
  std::vector<Moment> fences_;
  std::vector<Moment> signals_;
};

Block* running = nullptr;

bool is_valid(const Grid& grid) {
  constexpr unsigned kMostInYOrZ = 65535;
  const auto& [x, y, z] = grid.blocks;
  return x > 0 && y > 0 && z > 0 && y <= kMostInYOrZ && z <= kMostInYOrZ && grid.threads.x > 0 &&
         grid.threads.x <= kMostThreads && grid.threads.y == 1 && grid.threads.z == 1 &&
         grid.shared_bytes <= kernels::kMostSharedBytes;
}

}  // namespace

Schedule& schedule() {
  static Schedule chosen;
  return chosen;
}

void run_grid(const Grid& grid) {
  if (!is_valid(grid)) fail("simulated GPU: the launch has an invalid configuration");
  gridDim = grid.blocks;
  blockDim = grid.threads;
  broken_rule = nullptr;
  const std::span<unsigned char> memory(kernels::block_memory);
  std::ranges::fill(memory, kPoison);
  Block block(grid);
  running = &block;
  for (const unsigned number : in_scheduled_order(gridDim.x * gridDim.y * gridDim.z)) {
    blockIdx = {number % gridDim.x, number / gridDim.x % gridDim.y, number / gridDim.x / gridDim.y};
    std::ranges::fill(memory.first(grid.shared_bytes), kPoison);
    block.run();
    if (!block.has_ended()) break;
  }
  // Other faults let all blocks run, so that a test which plants one leaves the kernel's counters as they should be.
  if (broken_rule != nullptr) fail("simulated GPU: {}", broken_rule);
  const std::span<unsigned char> rest = memory.subspan(grid.shared_bytes);
  if (std::ranges::count(rest, kPoison) != std::ssize(rest))
    fail("simulated GPU: a kernel writes past the shared memory that its launch asked for");
}

void wait_for_block(const char* file, int line) {
  // Consecutive calls are mostly from one place, and formatting it for each would take most of the time.
  static std::pair<const char*, int> last_place;
  static std::string name;
  if (last_place != std::pair(file, line)) {
    last_place = {file, line};
    name = fmt::format("{}:{}", file, line);
    schedule().barriers.insert(name);
  }
  if (name != schedule().removed_barrier) running->wait_for_block();
}

uint64_t exchange_in_warp(uint64_t value, int mask) { return running->exchange(value, mask); }
void note_fence() { running->note_fence(); }
void note_signal() { running->note_signal(); }

}  // namespace lockstep::simulation

// The .cu files are compiled with -fsanitize=alignment, whose checks call this function.
extern "C" void __ubsan_handle_type_mismatch_v1(void* /*place*/, void* /*address*/) {
  lockstep::simulation::note_broken("a kernel accesses a misaligned address");
}
