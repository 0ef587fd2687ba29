#include "app/run/live/run_ports.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "app/output/output.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/run_messages.hpp"

namespace postern {
namespace {

RunChange publishing(std::string action, std::uint16_t on_host, std::uint16_t in_sandbox,
                     std::string by) {
  return {
      std::move(action), std::move(by), {{"published", fmt::format("{}:{}", on_host, in_sandbox)}}};
}

}  // namespace

bool is_gateway(const HostPort& port) {
  return SandboxPorts{.of_host = {port}}.rules().empty();
}

Result<RunPorts::Published> RunPorts::listen_on_host(PublishedPort port) {
  auto listener = listen_tcp({IpAddress::from_v4(INADDR_LOOPBACK), port.on_host});
  if (!listener) return pass(listener);
  const auto chosen = local_endpoint(listener->get());
  return Published{port, chosen ? chosen->port : port.on_host, std::move(*listener)};
}

Result<> RunPorts::prepare(const SandboxPorts& ports, SessionRequest& session) {
  for (const auto& port : ports.of_host) {
    auto listener = listen_in_sandbox(network_, port.number);
    if (!listener) return fail("--host-port: {}", listener.error().message);
    host_ports_.push_back(port);
    first_host_listeners_.push_back(std::move(*listener));
  }
  for (const auto& port : ports.published) {
    auto opened = listen_on_host(port);
    if (!opened) return fail("--publish: {}", opened.error().message);
    if (port.on_host == 0) {
      log_line(
          fmt::format("port {} is published on 127.0.0.1:{}", port.in_sandbox, opened->on_host));
    }
    published_.push_back(std::move(*opened));
  }
  // As added rules they outlast a reload, and go with a `session update`.
  session.inherited.added_allow = ports.rules();
  for (auto& [key, value] : details()) {
    if (!value.empty()) session.details[key] = std::move(value);
  }
  return {};
}

Task<Result<>> RunPorts::start(RunSession& session) {
  session_ = &session;
  for (Published& port : published_) serve(port);
  for (std::size_t at = 0; at < first_host_listeners_.size(); ++at) {
    auto handed = co_await hand_over(host_ports_[at].number, std::move(first_host_listeners_[at]));
    if (!handed) co_return handed;
  }
  co_return {};
}

void RunPorts::stop_publishing() {
  is_stopped_ = true;
  for (Published& port : published_) port.server.reset();
}

void RunPorts::serve(Published& port) {
  port.server = std::make_unique<Jobs>();
  port.server->spawn(publisher_.serve(std::move(port.listener), port.asked.in_sandbox));
}

Task<Result<>> RunPorts::hand_over(std::uint16_t port, Descriptors listeners) {
  const OpenHostPort message{session_->id(), port};
  auto pending = session_->all().proxy.of(session_->id()).call(message, std::move(listeners));
  auto opened = co_await pending;
  if (!opened) co_return pass(opened);
  co_return {};
}

Task<Result<std::uint16_t>> RunPorts::publish(PublishedPort port, std::string by) {
  const auto same = std::ranges::find_if(published_, [port](const Published& each) {
    return each.asked == port || PublishedPort{each.on_host, each.asked.in_sandbox} == port;
  });
  if (same != published_.end()) co_return same->on_host;
  if (auto fits = present().add(port); !fits) co_return pass(fits);
  auto opened = listen_on_host(port);
  if (!opened) co_return pass(opened);
  auto change = publishing("publish", opened->on_host, port.in_sandbox, std::move(by));
  auto logged = co_await session_->log(std::move(change));
  if (!logged) co_return pass(logged);
  if (is_stopped_) co_return fail("that session has ended");
  serve(published_.emplace_back(std::move(*opened)));
  show();
  co_return published_.back().on_host;
}

Task<Result<>> RunPorts::unpublish(std::optional<std::uint16_t> on_host, std::uint16_t in_sandbox,
                                   std::string by) {
  std::vector<RunChange> changes;
  published_.remove_if([&](const Published& each) {
    const bool is_it = each.asked.in_sandbox == in_sandbox &&
                       (!on_host || on_host == each.on_host || on_host == each.asked.on_host);
    if (is_it) changes.push_back(publishing("unpublish", each.on_host, in_sandbox, by));
    return is_it;
  });
  if (changes.empty()) co_return fail("that port is not published");
  show();
  // Taking away needs no record first, and holds without one.
  for (auto& change : changes) std::ignore = co_await session_->log(std::move(change));
  co_return {};
}

Task<Result<>> RunPorts::open_host_port(HostPort port, std::string by) {
  Descriptors listeners;
  if (!present().has_host_port(port.number)) {
    if (auto fits = present().add(port); !fits) co_return fits;
    auto opened = listen_in_sandbox(network_, port.number);
    if (!opened) co_return fail("in the sandbox: {}", opened.error().message);
    listeners = std::move(*opened);
  }
  RunChange change{.action = "open_host_port", .by = std::move(by), .port = port.number};
  auto done = co_await session_->log(std::move(change));
  if (done && !listeners.empty()) {
    done = co_await hand_over(port.number, std::move(listeners));
    if (done) host_ports_.push_back(port);
    show();
  }
  if (!done || is_gateway(port)) co_return done;
  // It may have been open all along, and have lost its rule to a `session update`.
  const auto open = std::ranges::find(host_ports_, port.number, &HostPort::number);
  if (open == host_ports_.end()) co_return fail("it has been closed meanwhile");
  if (is_gateway(*open)) *open = port;
  auto pending = session_->all().policies.add_rule(session_->id(), AddedAs::allow, open->rule());
  auto added = co_await pending;
  if (!added) co_return pass(added);
  co_return {};
}

Task<Result<>> RunPorts::close_host_port(std::uint16_t port, std::string by) {
  const auto open = std::ranges::find(host_ports_, port, &HostPort::number);
  Sessions& sessions = session_->all();
  if (open == host_ports_.end() || !sessions.table.is_open(session_->id())) {
    co_return fail("the sandbox does not have port {} of the host", port);
  }
  std::erase(sessions.table.at(session_->id()).added_allow, open->rule());
  host_ports_.erase(open);
  show();
  const CloseHostPort message{session_->id(), port};
  auto pending = sessions.proxy.call(message);
  auto closed = co_await pending;
  if (!closed) co_return pass(closed);
  auto sent = co_await sessions.sender.send(session_->id());
  RunChange change{.action = "close_host_port", .by = std::move(by), .port = port};
  std::ignore = co_await session_->log(std::move(change));
  co_return sent;
}

bool RunPorts::names(std::uint16_t port) const {
  return std::ranges::find(host_ports_, port, &HostPort::number) != host_ports_.end() ||
         std::ranges::any_of(published_, [port](const Published& each) {
           return each.on_host == port || each.asked.in_sandbox == port;
         });
}

SandboxPorts RunPorts::present() const {
  SandboxPorts ports{.of_host = host_ports_};
  ports.published.reserve(published_.size());
  for (const auto& each : published_) {
    ports.published.push_back({each.on_host, each.asked.in_sandbox});
  }
  return ports;
}

std::map<std::string, std::string> RunPorts::details() const {
  std::vector<std::string> published;
  published.reserve(published_.size());
  for (const auto& each : published_) {
    published.push_back(fmt::format("{}:{}", each.on_host, each.asked.in_sandbox));
  }
  std::vector<std::string> of_host;
  of_host.reserve(host_ports_.size());
  for (const auto& each : host_ports_) of_host.push_back(std::to_string(each.number));
  return {{"published", join(published, " ")}, {"host_ports", join(of_host, " ")}};
}

void RunPorts::show() const {
  for (auto& [key, value] : details()) session_->show(key, std::move(value));
}

}  // namespace postern
