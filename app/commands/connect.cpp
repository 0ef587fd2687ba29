// `postern connect`: joins stdin and stdout to a host through Postern, as SSH's ProxyCommand.
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "app/commands/commands.hpp"
#include "app/commands/proxy_link.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t connect_piece_bytes = std::size_t{64} << 10U;

struct ConnectOptions {
  std::string host;
  std::string port;
  std::string proxy;
};

Result<std::string> proxy_for_connect(const ConnectOptions& options) {
  if (!options.proxy.empty()) return options.proxy;
  if (auto proxy = usual_proxy()) return std::move(*proxy);
  return fail("there is no proxy to go through; give --proxy URL, or set https_proxy");
}

// The reply is read a byte at a time, since the server's greeting may follow it at once.
Result<> ask_for_tunnel(const ProxyLink& link, const Destination& destination) {
  const int socket = link.socket.get();
  auto request = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", destination.to_string());
  if (!link.login.empty()) {
    request += fmt::format("Proxy-Authorization: {}\r\n", link.login.reveal());
  }
  if (auto sent = write_all(socket, request + "\r\n"); !sent) return sent;
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    char byte = 0;
    if (head.size() > connect_piece_bytes || ::read(socket, &byte, 1) != 1) {
      return fail("the proxy gave no HTTP reply");
    }
    head += byte;
  }
  const auto status_line = std::string_view(head).substr(0, head.find('\r'));
  const auto status = status_line.substr(status_line.find(' ') + 1);
  if (status_line.starts_with("HTTP/1.") && status.starts_with('2')) return {};

  ::shutdown(socket, SHUT_WR);
  auto text = fmt::format("the proxy refused {}: {}", destination.to_string(), printable(status));
  const auto body = read_all(socket, connect_piece_bytes).value_or("");
  for (const auto line : split(body, '\n')) {
    if (!trim(line).empty()) text += "\n" + printable(trim(line));
  }
  return fail("{}", text);
}

Result<> copy_to_end(int from, int to) {
  std::array<char, connect_piece_bytes> piece{};
  while (true) {
    const auto count = ::read(from, piece.data(), piece.size());
    if (count == 0) return {};
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("the connection broke");
    auto written = write_all(to, {piece.data(), static_cast<std::size_t>(count)});
    if (!written) return written;
  }
}

int run_connect(const ConnectOptions& options) {
  const bool needs_brackets = options.host.contains(':') && !options.host.starts_with('[');
  const auto host = needs_brackets ? "[" + options.host + "]" : options.host;
  const auto destination =
      Destination::parse(options.port.empty() ? options.host : host + ":" + options.port);
  if (!destination) return report(destination.error(), exit_usage);
  const auto proxy = proxy_for_connect(options);
  if (!proxy) return report(proxy.error(), exit_usage);
  std::signal(SIGPIPE, SIG_IGN);
  const auto link = dial_proxy_listener(*proxy);
  if (!link) return report(link.error(), exit_failure);
  if (const auto opened = ask_for_tunnel(*link, *destination); !opened) {
    return report(opened.error(), exit_failure);
  }
  // Blocking calls leave the flags of the shared streams alone. The server's end is the end, even
  // if this thread is still waiting for input, so it has a descriptor of its own.
  std::thread([socket = UniqueFd(::dup(link->socket.get()))] {
    std::ignore = copy_to_end(STDIN_FILENO, socket.get());
    ::shutdown(socket.get(), SHUT_WR);
  }).detach();
  const auto received = copy_to_end(link->socket.get(), STDOUT_FILENO);
  return received ? 0 : report(received.error(), exit_failure);
}

}  // namespace

void add_connect_command(Command& parent, CommonOptions& /*common*/) {
  const auto options = std::make_shared<ConnectOptions>();
  auto command =
      parent.subcommand("connect", "Reach a host through Postern, as SSH's ProxyCommand");
  command.argument("HOST", options->host, "The host, or HOST:PORT");
  command.optional_argument("PORT", options->port, "The port");
  command.option("--proxy", "URL", options->proxy,
                 "An http:// URL or a Unix socket (default: https_proxy, or that of `run`)");
  command.action([options] { return run_connect(*options); });
}

}  // namespace postern
