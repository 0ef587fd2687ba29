#include "proxy/flow/program_hints.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/program_messages.hpp"

namespace postern {

Task<> ProgramHint::settled() {
  if (!arrived_) co_await unless(arrival(), sleep_until(due_));
}

Task<> ProgramHint::arrival() {
  while (!arrived_) co_await changed_;
}

std::shared_ptr<ProgramHint> ProgramHints::look_up(int socket, std::optional<Endpoint> dialled) {
  if (!enabled_ || pending_.size() >= limits::program_lookups) return nullptr;
  const auto now = Clock::now();
  if (!pending_.empty() && pending_.front()->due_ < now) return nullptr;
  const auto client = peer_endpoint(socket);
  if (!dialled) dialled = local_endpoint(socket);
  if (!client || !dialled) return nullptr;
  const auto place = pending_.insert(pending_.end(), std::make_shared<ProgramHint>());
  (*place)->due_ = now + limits::program_lookup_time;
  jobs_.spawn(fetch(place, *client, *dialled));
  return *place;
}

Task<> ProgramHints::fetch(Pending::iterator place, Endpoint client, Endpoint server) {
  const FindProgram request{session_.id(), client, server};
  auto pending = session_.supervisor().call(request);
  const auto name = co_await pending;
  ProgramHint& hint = **place;
  // It is cut only afterwards, since the start of a secret is no longer known for one.
  if (name && session_.workspace().check_name(*name) && !mentions_placeholder(*name)) {
    hint.name_ = printable(std::string_view(*name).substr(0, limits::program_name_bytes));
  }
  hint.arrived_ = true;
  hint.changed_.notify();
  pending_.erase(place);
}

}  // namespace postern
