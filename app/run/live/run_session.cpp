#include "app/run/live/run_session.hpp"

#include "proxy/ipc/run_messages.hpp"

namespace postern {

Task<Result<>> RunSession::log(RunChange change) {
  LogChange message{id_, std::move(change.more), change.port};
  message.fields["action"] = std::move(change.action);
  message.fields["by"] = std::move(change.by);
  auto pending = sessions_.proxy.call(message);
  auto logged = co_await pending;
  if (!logged) co_return pass(logged);
  co_return {};
}

void RunSession::show(const std::string& key, std::string value) {
  if (!sessions_.table.is_open(id_)) return;
  auto& details = sessions_.table.at(id_).details;
  if (value.empty()) {
    details.erase(key);
  } else {
    details[key] = std::move(value);
  }
}

}  // namespace postern
