// An OpenMP tool for bench/threads. It measures how the main thread's parallel regions divide their work, in CPU time,
// so that many threads can be measured on few cores. For each region it appends a line to LOCKSTEP_THREAD_PROBE: the
// Unix time, the serial seconds before the region, the seconds of the busiest thread and of all threads, and the
// address and the file of the region's code.

#include <dlfcn.h>
#include <omp-tools.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <map>
#include <numeric>
#include <vector>

namespace {

double seconds_of(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

struct Probe {
  std::ofstream output;
  double serial_start = 0;
  double serial_seconds = 0;
  std::vector<double> seconds_of_threads;
  std::map<const void*, Dl_info> libraries;
};

Probe* probe = nullptr;  // Never destroyed, because OpenMP's threads outlive static objects.
thread_local int depth = 0;
thread_local double* own_seconds = nullptr;
thread_local double task_start = 0;

void on_region_begin(ompt_data_t* /*task*/, const ompt_frame_t* /*frame*/, ompt_data_t* region, unsigned threads,
                     int /*flags*/, const void* /*code*/) {
  region->value = depth++ == 0 && threads > 1 && gettid() == getpid() ? 1 : 0;
  if (region->value == 0) return;
  probe->serial_seconds = seconds_of(CLOCK_THREAD_CPUTIME_ID) - probe->serial_start;
  probe->seconds_of_threads.assign(threads, 0);
}

void on_task(ompt_scope_endpoint_t endpoint, ompt_data_t* region, ompt_data_t* task, unsigned /*threads*/,
             unsigned thread, int flags) {
  if (endpoint != ompt_scope_begin) return;
  task->value = (flags & ompt_task_implicit) != 0 ? region->value : 0;
  if (task->value == 0) return;
  own_seconds = &probe->seconds_of_threads[thread];
  task_start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
}

void on_barrier(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t* /*region*/, ompt_data_t* task,
                const void* /*code*/) {
  if (kind == ompt_sync_region_barrier_implicit_parallel && endpoint == ompt_scope_begin && task->value != 0)
    *own_seconds = seconds_of(CLOCK_THREAD_CPUTIME_ID) - task_start;
}

void on_region_end(ompt_data_t* region, ompt_data_t* /*task*/, int /*flags*/, const void* code) {
  --depth;
  if (region->value == 0) return;
  Dl_info& library = probe->libraries[code];
  if (library.dli_fname == nullptr && dladdr(code, &library) == 0) library.dli_fname = "unknown";
  const std::vector<double>& seconds = probe->seconds_of_threads;
  probe->output << seconds_of(CLOCK_REALTIME) << ' ' << probe->serial_seconds << ' ' << std::ranges::max(seconds) << ' '
                << std::reduce(seconds.begin(), seconds.end()) << ' '
                << reinterpret_cast<uintptr_t>(code) - reinterpret_cast<uintptr_t>(library.dli_fbase) << ' '
                << library.dli_fname << '\n'
                << std::flush;
  probe->serial_start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
}

int initialise(ompt_function_lookup_t lookup, int /*device*/, ompt_data_t* /*tool*/) {
  const auto set_callback = reinterpret_cast<ompt_set_callback_t>(lookup("ompt_set_callback"));
  set_callback(ompt_callback_parallel_begin, reinterpret_cast<ompt_callback_t>(on_region_begin));
  set_callback(ompt_callback_implicit_task, reinterpret_cast<ompt_callback_t>(on_task));
  set_callback(ompt_callback_sync_region, reinterpret_cast<ompt_callback_t>(on_barrier));
  set_callback(ompt_callback_parallel_end, reinterpret_cast<ompt_callback_t>(on_region_end));
  return 1;
}

}  // namespace

extern "C" ompt_start_tool_result_t* ompt_start_tool(unsigned /*version*/, const char* /*runtime*/) {
  const char* const path = secure_getenv("LOCKSTEP_THREAD_PROBE");
  if (path == nullptr) return nullptr;
  probe = new Probe{std::ofstream(path)};
  probe->output.precision(16);
  static ompt_start_tool_result_t tool{initialise, [](ompt_data_t* /*tool*/) {}, {}};
  return &tool;
}
