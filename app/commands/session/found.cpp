#include "app/commands/session/found.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// For another process to say that it has a session of the same name.
constexpr std::chrono::milliseconds namesake_patience{250};

}  // namespace

Task<Result<FoundSession>> find_session(const StateDirectory& state, std::string name) {
  const Asking<api::Session> asking{
      .path = "/v1/sessions/" + percent_encode(name),
      .is_enough = [](const api::Session& /*session*/) { return true; },
      .grace = namesake_patience};
  const auto replies = co_await ask_each(state, asking);
  std::vector<FoundSession> found;
  std::vector<std::string> ids;
  bool some_did_not_say = false;
  for (const auto& [process, session] : replies) {
    if (session) {
      found.push_back({process, *session});
      ids.push_back(session->id);
    } else if (session.error().code != "no_such_session") {
      warn(session.error().message);
      some_did_not_say = true;
    }
  }
  if (found.size() == 1) co_return std::move(found.front());
  name = printable(name);
  if (found.empty() && some_did_not_say) {
    co_return fail("nothing was done: '{}' may be that process's session; resume or kill it", name);
  }
  if (found.empty()) {
    co_return fail("there is no session '{}' in {}; 'postern session list' shows them", name,
                   state.path().native());
  }
  co_return fail("several sessions are named '{}'; name one by its id: {}", name, join(ids, ", "));
}

}  // namespace postern
