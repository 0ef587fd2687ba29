#include "app/audit/index/index.hpp"

#include <algorithm>
#include <random>

#include "catch.hpp"
#include "proxy/audit/writer.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// Two streams of rotated files, with flows spread over three hours.
struct IndexedLog {
  struct MadeFlow {
    WallTime time;
    std::string host;
    bool allowed;
    std::uint64_t bytes;
  };

  IndexedLog() {
    std::filesystem::create_directory(directory);
    std::mt19937 chance(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (const char* session : {"one", "two"}) {
      auto& writer = *writers.emplace_back(AuditWriter::open(directory, 8192).value());
      for (WallTime time = start; time < start + 3h;
           time += 1s * static_cast<int>(chance() % 150)) {
        const MadeFlow& flow = flows.emplace_back(time, fmt::format("h{}.test", chance() % 4),
                                                  chance() % 3 != 0, chance() % 1000);
        const auto id = fmt::format("{}.{}", session, flows.size());
        const auto record = [&](const char* event) {
          return Record(event, time)
              .text("session", session)
              .text("session_id", session)
              .text("id", id);
        };
        writer.add(record("request")
                       .text("host", flow.host)
                       .text("decision", flow.allowed ? "allow" : "deny"));
        if (flow.allowed) writer.add(record("close").number("bytes_out", flow.bytes));
        REQUIRE(writer.write());
      }
    }
    index.emplace(AuditIndex::open({directory}).value());
    REQUIRE(index->refresh());
  }

  Scratch scratch;
  std::filesystem::path directory = scratch / "audit";
  WallTime start = std::chrono::floor<std::chrono::hours>(wall_now()) + 1h;
  std::vector<std::unique_ptr<AuditWriter>> writers;
  std::vector<MadeFlow> flows;
  std::optional<AuditIndex> index;
};

TEST_CASE_METHOD(IndexedLog, "pages hold what the plain reader and matcher find") {
  for (const AuditFilter& given :
       {AuditFilter{}, AuditFilter{.text = "H2"}, AuditFilter{.decisions = {"deny"}, .text = "tw"},
        AuditFilter{.sessions = {"one"}, .hosts = {"*.test"}, .since = start + 50min}}) {
    const auto filter = normalize(given).value();
    std::multiset<std::string> expected;
    auto reader = AuditReader::open({directory}).value();
    AuditMatcher matcher(filter);
    WallTime last;
    while (const RecordView* record = reader.next()) {
      // Only rotations have the real time, which lies before the made-up ones.
      if (record->event() != "rotate") {
        REQUIRE(record->time() >= last);
        last = record->time();
      }
      if (matcher.matches(*record)) expected.emplace(record->line());
    }
    CHECK(expected.size() > 20);
    for (const bool newest_first : {true, false}) {
      std::multiset<std::string> found;
      AuditPaging paging{7, newest_first};
      do {
        const auto page = index->search(filter, paging).value();
        REQUIRE((page.records.size() == 7 || page.next.empty()));
        found.insert(page.records.begin(), page.records.end());
        paging.after = page.next;
      } while (!paging.after.empty());
      CHECK(found == expected);
    }
  }
  CHECK_FALSE(index->search({}, {.after = "1; DROP"}));
}

TEST_CASE_METHOD(IndexedLog, "sums are exact for spans that fit no step") {
  const AuditFilter span{.since = start + 17min + 23s, .until = start + 2h + 41min + 5s};
  for (const std::chrono::seconds width : {10s, 300s, 3600s}) {
    std::map<WallTime, std::uint64_t> expected;
    for (const MadeFlow& flow : flows) {
      if (flow.time < span.since || flow.time >= span.until) continue;
      expected[flow.time - (flow.time.time_since_epoch() % width)] +=
          flow.allowed ? flow.bytes + 1 : 5000;
    }
    std::map<WallTime, std::uint64_t> found;
    const auto buckets = index->timeline(span, width).value();
    for (const auto& [time, sums] : buckets)
      found[time] = sums.bytes_out + sums.allowed + (5000 * sums.denied);
    CHECK((found == expected));
  }
  std::map<std::string, std::uint64_t> uploads;
  for (const MadeFlow& flow : flows) uploads[flow.host] += flow.allowed ? flow.bytes : 0;
  const auto most =
      *std::ranges::max_element(uploads, {}, [](const auto& entry) { return entry.second; });
  const auto top = index->top_destinations({}, 1).value();
  REQUIRE(top.size() == 1);
  CHECK((top[0].host == most.first && top[0].totals.bytes_out == most.second));
  TrafficTotals of_host;
  const auto hours = index->timeline({.hosts = {most.first}}, 1h).value();
  for (const TimelineBucket& hour : hours) of_host += hour.totals;
  CHECK(of_host.bytes_out == most.second);
}

TEST_CASE_METHOD(IndexedLog,
                 "a follower goes on where the index ends, and open flows need a live writer") {
  auto from_index = AuditReader::open({directory}, index->position().value()).value();
  auto from_end = AuditReader::open({directory}).value();
  while (from_end.next() != nullptr) continue;
  const std::string padding(9000, 'a');
  for (const char* id : {"x.1", "x.2"}) {
    writers[0]->add(
        Record("tunnel").text("id", id).text("decision", "allow").text("path", padding));
    REQUIRE(writers[0]->write());
  }
  for (AuditReader* reader : {&from_index, &from_end}) {
    REQUIRE(reader->refresh());
    std::string ids;
    while (const RecordView* record = reader->next()) ids += record->text("id");
    CHECK(ids == "x.1x.2");
  }
  REQUIRE(index->refresh());
  CHECK(index->open_flows(10)->size() == 2);
  writers.clear();
  CHECK(index->open_flows(10)->empty());
}

TEST_CASE("a session belongs to its successor, though the predecessor's records are read last") {
  const Scratch scratch;
  const auto directory = scratch / "audit";
  std::filesystem::create_directory(directory);
  const WallTime start = wall_now() - 1h;
  const auto life = [&](const char* state, std::chrono::seconds after) {
    return Record("session", start + after).text("session_id", "one").text("state", state);
  };
  auto index = AuditIndex::open({directory}).value();
  const auto session_after = [&index](AuditWriter& writer, const Record& record) {
    writer.add(record);
    REQUIRE(writer.write());
    REQUIRE(index.refresh());
    return index.sessions({}, 1).value().at(0);
  };
  const auto successor = AuditWriter::open(directory, 1U << 20U).value();
  const auto predecessor = AuditWriter::open(directory, 1U << 20U).value();

  session_after(*successor, life("started", 2s).flag("takeover", true).text("node", "new"));
  CHECK(session_after(*predecessor, life("started", 0s)).details.at("node") == "new");
  CHECK(!session_after(*predecessor, life("ended", 1s)).ended);
  const LoggedSession session = session_after(*successor, life("ended", 3s));
  CHECK(session.started == start);
  CHECK(session.ended == start + 3s);
}

}  // namespace
}  // namespace postern
