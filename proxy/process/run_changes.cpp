#include "proxy/process/run_changes.hpp"

#include "proxy/flow/intake/exit.hpp"

namespace postern {

RunChanges::RunChanges(Channel& supervisor, LiveSessions& sessions,
                       const std::unique_ptr<AuditLog>& audit)
    : sessions_(sessions), audit_(audit) {
  supervisor.serve<LogChange>(
      [this](LogChange message, const Descriptors& /*fds*/) { return log(std::move(message)); });
  supervisor.serve<OpenHostPort>([this](OpenHostPort message, Descriptors sockets) {
    return open(std::move(message), std::move(sockets));
  });
  supervisor.serve<CloseHostPort>([this](CloseHostPort message, const Descriptors& /*fds*/) {
    return close(std::move(message));
  });
}

Task<Result<Done>> RunChanges::log(LogChange message) {
  const auto live = sessions_.find(message.session_id);
  if (live == sessions_.end()) co_return fail("that session has ended");
  Record record = live->second->session.record("change");
  for (const auto& [key, value] : message.fields) record.text(key, value);
  if (message.port) record.number("port", *message.port);
  const auto written = co_await audit_->commit(std::move(record));
  if (!written) co_return fail("the audit log can't be written");
  co_return Done{};
}

Task<Result<Done>> RunChanges::open(OpenHostPort message, Descriptors sockets) {
  const auto live = sessions_.find(message.session_id);
  if (live == sessions_.end()) co_return fail("that session has ended");
  const Port port(message.session_id, message.port);
  open_ports_.insert(port);
  for (UniqueFd& socket : sockets) {
    open_capture_exit_until(*live->second, std::move(socket), closed(port));
  }
  co_return Done{};
}

Task<Result<Done>> RunChanges::close(CloseHostPort message) {
  open_ports_.erase(Port(message.session_id, message.port));
  port_closed_.notify();
  co_await next_turn();  // in which it closes
  co_return Done{};
}

Task<> RunChanges::closed(Port port) {
  while (open_ports_.contains(port)) co_await port_closed_;
}

}  // namespace postern
