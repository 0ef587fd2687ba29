#include "app/run/live/port_hints.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/network/refusals.hpp"

namespace postern {
namespace {

// A client that tries again in a loop must not keep the supervisor busy.
constexpr std::chrono::milliseconds time_between_hints{100};

// A line would corrupt a full screen or a question, and the sandbox may be able to read a file.
bool has_room_for_hint(TerminalRelay* relay) {
  return relay != nullptr && relay->streams()[STDERR_FILENO] == sandbox_pty &&
         relay->in_foreground() && !relay->held() && !relay->command_draws_screen() &&
         !relay->device().modes().alternate_screen;
}

Task<> next_refusal(Watch& watch) {
  co_await watch.readable();
}

}  // namespace

bool PortHints::is_settled(std::uint16_t port) const {
  return is_taken_in_sandbox(port) || ports_.names(port);
}

std::vector<std::uint16_t> PortHints::take_refusals() {
  auto refused = take_refused_ports(network_.refusals.get(), AF_INET);
  refused.merge(take_refused_ports(network_.ipv6_refusals.get(), AF_INET6));
  std::erase_if(refused, [this](auto port) { return wanted_.contains(port) || is_settled(port); });
  std::vector<std::uint16_t> news;
  if (refused.empty() || wanted_.size() == limits::hinted_ports) return news;
  const auto listening = listening_loopback_ports();
  for (const auto port : refused) {
    // A program can ask where the cursor is, so a line for any port would let it scan the host.
    if (first_refused_.size() < limits::hinted_ports) first_refused_.insert(port);
    if (!listening.contains(port) || wanted_.size() == limits::hinted_ports) continue;
    wanted_.insert(port);
    if (first_refused_.contains(port)) news.push_back(port);
  }
  std::vector<std::string> texts;
  texts.reserve(wanted_.size());
  for (const auto port : wanted_) texts.push_back(std::to_string(port));
  session_.show("refused_host_ports", join(texts, " "));
  return news;
}

Task<> PortHints::follow(TerminalRelay* relay) {
  Watch watch(network_.refusals.get());
  Watch ipv6_watch(network_.ipv6_refusals.get());
  while (true) {
    co_await race(next_refusal(watch), next_refusal(ipv6_watch));
    const auto news = take_refusals();
    for (const auto port : news) {
      if (!has_room_for_hint(relay)) break;
      auto line = fmt::format(
          "\r\npostern: the sandbox was refused at port {0}, where the host listens; `postern "
          "session host-port {1} {0}` opens it\r\n",
          port, session_.name());
      co_await relay->device().write(std::move(line));
    }
    co_await sleep_for(time_between_hints);
  }
}

std::string PortHints::closing_lines() {
  take_refusals();
  std::string text;
  for (const auto port : wanted_) {
    if (is_settled(port)) continue;
    text += fmt::format(
        "postern: the sandbox was refused at port {0}, where the host listens; open it with "
        "--host-port {0}, or during a run with `postern session host-port NAME {0}`\n",
        port);
  }
  return text;
}

}  // namespace postern
