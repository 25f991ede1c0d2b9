#include "lib/train/checkpoint/best_checkpoint.h"

namespace lockstep {
namespace {

bool holds_best_of(const Path& file, const RunState& state) try {
  const RunState found = Checkpoint::read(file).state;
  return found.step == state.best["step"] && found.best == state.best;
} catch (const InputError&) {
  return false;
}

}  // namespace

BestAtStart BestAtStart::settle(RunState& state, const std::string& metric, const Path& imported, Communicator& comm) {
  if (state.best.is_null()) return {};
  const std::string former = state.best["score"];
  BestAtStart start;
  if (former != metric) {
    start.note = fmt::format("the best checkpoint is now chosen by {}, starting with the next validation", metric);
    if (imported.empty()) {
      start.former_metric = former;
      start.note += fmt::format("; the best so far by {0} is kept as best-by-{0}.safetensors", former);
    }
  } else if (imported.empty() || state.best["step"] == state.step) {
    return {.is_resumed_one = !imported.empty()};
  } else {
    const Path beside = imported.parent_path() / RunPaths().best().filename();
    if (on_any_rank(comm, comm.is_root() && holds_best_of(beside, state), {"looking for the best checkpoint"}))
      return {.inherited = beside};
    start.note = fmt::format(
        "the best checkpoint before {}, of step {}, is not beside it, so the best is chosen among this run's "
        "validations",
        imported.string(), to_text(state.best["step"]));
  }
  state.best = state.best_val = nullptr;
  state.validations_since_best = 0;
  return start;
}

}  // namespace lockstep
