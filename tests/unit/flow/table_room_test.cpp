#include "catch.hpp"
#include "proxy/flow/http/redirects.hpp"
#include "proxy/flow/issued_tokens.hpp"
#include "proxy/flow/llm/batch_files.hpp"

namespace postern {
namespace {

// A session whose names have taken all the room for tables.
struct SessionWithFullTables {
  SessionWithFullTables() { set_bound(Resource::tables, names.amount()); }
  SessionWithFullTables(const SessionWithFullTables&) = delete;
  SessionWithFullTables& operator=(const SessionWithFullTables&) = delete;
  ~SessionWithFullTables() { set_bound(Resource::tables, usual_bound); }

  static Link link(int number) { return *Link::parse(fmt::format("https://a.test/{}", number)); }

  std::size_t usual_bound = bound_of(Resource::tables);
  Holdings::Scope session{Holdings::open(limits::session_memory_bytes)};
  TableCharge names{1024 * limits::kib};
};

TEST_CASE_METHOD(SessionWithFullTables, "a large table leaves room for the latest redirects") {
  Redirects redirects;
  for (int number = 0; number < 500; ++number) redirects.remember(link(number), {"key"});
  CHECK(redirects.placeholders_at(link(0).destination, "/400").size() == 1);
  CHECK(redirects.placeholders_at(link(0).destination, "/0").empty());
}

TEST_CASE_METHOD(SessionWithFullTables, "a large table leaves room for the latest tokens") {
  IssuedTokens issued;
  std::vector<std::string> placeholders;
  placeholders.reserve(500);
  for (int number = 0; number < 500; ++number) {
    placeholders.push_back(
        issued.keep(fmt::format("made-up-{}", number), {}, wall_now() + std::chrono::hours(1)));
  }
  CHECK(issued.find_in(placeholders.at(450)) != nullptr);
  CHECK(issued.find_in(placeholders.front()) == nullptr);
}

TEST_CASE_METHOD(SessionWithFullTables, "a large table leaves room for batch files") {
  BatchFiles files;
  files.remember(link(0).destination, "first", {});
  files.remember(link(0).destination, "second", {});
  CHECK(files.find(link(0).destination, "first") != nullptr);
}

}  // namespace
}  // namespace postern
