#include <atomic>
#include <set>

#include "lib/core/parallel.h"
#include "lib/core/random.h"
#include "lib/core/recent_cache.h"
#include "lib/core/schema.h"
#include "lib/core/text.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

struct Example {
  int64_t count = 3;
  double rate = 0.5;
  bool flag = false;
  std::string name = "a";
  std::optional<int64_t> limit;
  std::vector<double> pair;
  Schema schema;

  Example() {
    schema.add("one.count", count, "").at_least(1);
    schema.add("one.rate", rate, "");
    schema.add("two.flag", flag, "");
    schema.add("two.deep.name", name, "");
    schema.add("limit", limit, "");
    schema.add("pair", pair, "").length(2);
  }
  void read(const std::string& yaml) const { schema.apply(parse_config(yaml, "file")); }
};

TEST_CASE("settings survive being printed and read") {
  const Example first;
  first.read("one: {count: 1e3, rate: 1e-7}\ntwo.flag: Yes\ntwo: {deep: {name: 'null: \"é\" #'}}\npair: [0.1, 3]");
  CHECK(first.count == 1000);
  CHECK(first.flag);
  const Example second;
  second.read(first.schema.to_yaml());
  CHECK(second.rate == 1e-7);
  CHECK(second.name == "null: \"é\" #");
  CHECK(second.pair == std::vector{0.1, 3.0});
  CHECK(!second.limit);
}

TEST_CASE("a setting is not suggested only because it is in the same section") {
  CHECK(suggestion("predict.pictures", {"predict.classes"}).empty());
  CHECK(suggestion("predict.clases", {"predict.batch", "predict.classes"}) == "; did you mean 'predict.classes'?");
  CHECK(suggestion("prediction.classes", {"predict.classes"}) == "; did you mean 'predict.classes'?");
}

TEST_CASE("a bad setting is named, with its line") {
  const auto refused = [](const std::string& yaml, const std::string& part) {
    check_refused([&] { Example().read(yaml); }, part);
  };
  refused("one:\n  cuont: 2", "file:2: unknown setting 'one.cuont'; did you mean 'one.count'?");
  refused("rate: 2", "did you mean 'one.rate'?");
  refused("one: {count: 2.5}", "one.count is '2.5', but must be a whole number");
  refused("one: {count: 0}", "at least 1");
  refused("one: {rate: .nan}", "one.rate");
  refused("one: {rate: [1]}", "one.rate is a list");
  refused("one: 3", "'one' is a section");
  refused("pair: [1]", "must be a list of 2");
  refused("limit: 1\nlimit: 2", "set twice");
  refused("limit: [", "not valid YAML");
  refused("a: &a {b: *a}", "nested");
}

TEST_CASE("a permutation hits every element once, and each place evenly") {
  for (const int64_t size : {1, 2, 3, 64, 65, 1000, 4097}) {
    const Permutation permutation(size, make_key(size));
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i) seen.insert(permutation(i));
    CHECK(std::ssize(seen) == size);
    CHECK(*seen.rbegin() == size - 1);
  }
  std::vector<int> firsts(10);
  for (int key = 0; key < 20000; ++key) ++firsts[Permutation(10, make_key(key))(0)];
  CHECK(std::ranges::min(firsts) > 1830);  // Four deviations about 2,000.
  CHECK(std::ranges::max(firsts) < 2170);
}

TEST_CASE("scrambling is SplitMix64") { CHECK(scramble(0) == 0xe220a8397b1dcdaf); }

TEST_CASE("an atomic file that is not committed leaves the old one and nothing else") {
  const ScratchFolder folder;
  const Path path = folder.path() / "file";
  write_atomically(path, "old");
  AtomicFile(path).file().write(bytes_of(std::string("new")));
  CHECK(read_file(path) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("parallel work covers every index, and reports the lowest failure") {
  std::atomic<int64_t> sum = 0;
  for_each_index(1000, 4, [&](int64_t i) { sum += i; });
  CHECK(sum == 499500);
  const auto failing = [](int64_t i) {
    if (i >= 500) bad_input("at {}.", i);
  };
  check_refused([&] { for_each_index(1000, 4, failing); }, "at 500.");
}

TEST_CASE("the cache drops what was used longest ago") {
  RecentCache<int, int> cache(2);
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2}) {
    cache.get(key, [&] { return std::make_shared<int>(made.emplace_back(key)); });
  }
  CHECK(made == std::vector{1, 2, 3, 2});
}

}  // namespace
}  // namespace lockstep::test
