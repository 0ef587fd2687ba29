#include "app/control/replies.hpp"
#include "app/control/run_control.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string changer_of(const ApiRequest& request) {
  return fmt::format("uid {}", request.user);
}

Task<OwnReply> reply_to_run_change(RunControl::Change pending) {
  const auto changed = co_await pending;
  co_return changed ? ok(*changed) : problem(409, "not_changed", changed.error().message);
}

Result<std::vector<std::string>> decoded_command(const api::NewCommand& given) {
  std::vector<std::string> words;
  words.reserve(given.command.size());
  for (const auto& word : given.command) {
    if (words.emplace_back(percent_decode(word)).contains('\0')) {
      return fail("command: a word holds a NUL");
    }
  }
  if (words.empty() || words.front().empty()) return fail("command: it names no program");
  if (given.term && given.term->contains('\0')) return fail("term: it holds a NUL");
  return words;
}

}  // namespace

std::optional<OwnReply> ControlApi::refuse_run_change(const Call& call) const {
  if (mode_ != "run") {
    return problem(409, "not_a_run",
                   fmt::format("{} is a daemon's session, whose sandbox Postern did not make; this "
                               "works only on a 'postern run'",
                               printable(call.session->name)));
  }
  if (call.request.user != ::geteuid()) {
    return problem(403, "forbidden", "only the run's owner may do this");
  }
  // Its client has reported a failure.
  if (call.request.abandoned) return problem(409, "failed", "nobody waits");
  if (run_ == nullptr) return problem(409, "not_changed", "its sandbox is not running");
  return std::nullopt;
}

Task<OwnReply> ControlApi::exec_in_run(Call call) {
  if (auto refusal = refuse_run_change(call)) co_return std::move(*refusal);
  const auto given = read_document<api::NewCommand>(call.request.body);
  if (!given) co_return bad_request(given.error());
  auto command = decoded_command(*given);
  if (!command) co_return bad_request(command.error());
  auto pending =
      run_->exec(std::move(*command), given->term.value_or(""), changer_of(call.request));
  const auto socket = co_await pending;
  if (!socket) co_return problem(409, "not_changed", socket.error().message);
  co_return ok(api::CommandWaiting{socket->filename()});
}

Task<OwnReply> ControlApi::mount_in_run(Call call) {
  if (auto refusal = refuse_run_change(call)) co_return std::move(*refusal);
  const auto given = read_document<api::NewMount>(call.request.body);
  if (!given) co_return bad_request(given.error());
  if (!given->path.starts_with('/') || given->path.contains('\0')) {
    co_return problem(400, "bad_request", "path: expected an absolute path");
  }
  auto pending = run_->mount(given->path, given->write.value_or(false), changer_of(call.request));
  co_return co_await reply_to_run_change(std::move(pending));
}

Task<OwnReply> ControlApi::change_published_port(Call call) {
  if (auto refusal = refuse_run_change(call)) co_return std::move(*refusal);
  const auto given = read_document<api::PortChange>(call.request.body);
  if (!given) co_return bad_request(given.error());
  const auto port = PublishedPort::parse(given->port);
  if (!port) co_return bad_request(port.error());
  const auto on_host = given->port.contains(':') ? std::optional(port->on_host) : std::nullopt;
  auto pending = given->remove.value_or(false)
                     ? run_->unpublish(on_host, port->in_sandbox, changer_of(call.request))
                     : run_->publish(*port, changer_of(call.request));
  co_return co_await reply_to_run_change(std::move(pending));
}

Task<OwnReply> ControlApi::change_host_port(Call call) {
  if (auto refusal = refuse_run_change(call)) co_return std::move(*refusal);
  const auto given = read_document<api::PortChange>(call.request.body);
  if (!given) co_return bad_request(given.error());
  const auto port = HostPort::parse(given->port, "session host-port");
  if (!port) co_return bad_request(port.error());
  auto pending = given->remove.value_or(false)
                     ? run_->close_host_port(port->number, changer_of(call.request))
                     : run_->open_host_port(*port, changer_of(call.request));
  co_return co_await reply_to_run_change(std::move(pending));
}

Task<OwnReply> ControlApi::reload_run(Call call) {
  if (auto refusal = refuse_run_change(call)) co_return std::move(*refusal);
  auto pending = run_->reload(changer_of(call.request));
  co_return co_await reply_to_run_change(std::move(pending));
}

}  // namespace postern
