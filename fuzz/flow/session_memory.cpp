// What a predecessor's proxy says that a session knows.
#include "proxy/flow/memory.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "scratch_directory.hpp"
#include "target.hpp"

namespace postern {
namespace {

Task<Result<Done>> list_stream(OpenAuditStream /*message*/, Descriptors /*fds*/) {
  co_return Done{};
}

struct Process {
  Process() {
    far.serve<OpenAuditStream>(list_stream);
    static const ScratchDirectory directory;
    audit = loop.run(AuditLog::open(directory.path(), {}, near)).value();
  }

  json::object passed_on(const json::value& memory) {
    LiveSession live({.id = "one", .standby = true}, {*audit, near, dialer}, near, leaves,
                     Ledger::open({}, false).value());
    recall(live, memory);
    auto known = whole_memory_of(live).as_object();
    // These change with the time.
    for (const auto* list : {"redirects", "guessers"}) known.erase(list);
    return known;
  }

  Loop loop;
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Channel near{std::move(ends.first), "the others"};
  Channel far{std::move(ends.second), "the proxy"};
  LeafCache leaves{near};
  std::unique_ptr<AuditLog> audit;
  std::shared_ptr<Dialer> dialer =
      std::make_shared<Dialer>(NetworkSettings(), "", std::vector<Endpoint>());
};

}  // namespace

void fuzz(std::string_view input) {
  // Never destroyed, since what a loop keeps for its thread goes first.
  static Process& process = *new Process;
  const auto memory = parse_json(input);
  if (!memory) return;
  const auto once = process.passed_on(*memory);
  ensure(process.passed_on(once) == once, "a second takeover loses nothing");
}

}  // namespace postern
