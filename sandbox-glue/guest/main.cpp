// postern-guest: carries a virtual machine's TCP and DNS to Postern over vsock. It enforces
// nothing, so the host has no need to trust it.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <span>

#include "proxy/core/text.hpp"
#include "sandbox-glue/guest/listeners.hpp"
#include "sandbox-glue/guest/setup_files.hpp"

namespace postern::guest {
namespace {

constexpr const char* usage = R"(Usage: postern-guest start [OPTION]...
       postern-guest env [--vsock-port PORT]

  start  Capture this guest's TCP and DNS, write the files in /run/postern and those of its
         credentials, and go on in the background. Then run: . /run/postern/env
  env    Fetch those files again, and print the variables

  --vsock-port PORT  The session's vsock port (default 1022)
  --no-nftables      Capture only some ports, as when the kernel has no nftables
  --ports PORT,...   Those ports (default 80,443)
  --foreground       Stay in the foreground
  --version          Print the version
)";

struct Options {
  std::string_view command;
  std::uint32_t vsock_port = guest_protocol::default_vsock_port;
  CaptureChoice capture;
  bool foreground = false;
};

template <class Port>
Result<Port> parse_port(std::string_view text) {
  if (const auto port = parse_integer<Port>(text); port && *port != 0) return *port;
  return fail("'{}' is not a port", text);
}

Result<std::vector<std::uint16_t>> parse_ports(std::string_view text) {
  std::vector<std::uint16_t> ports;
  while (true) {
    const auto comma = text.find(',');
    auto port = parse_port<std::uint16_t>(text.substr(0, comma));
    if (!port) return pass(port);
    ports.push_back(*port);
    if (comma == std::string_view::npos) return ports;
    text.remove_prefix(comma + 1);
  }
}

Result<Options> parse_options(std::span<char*> words) {
  Options options;
  for (std::size_t at = 1; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const auto value = [&] { return ++at < words.size() ? words[at] : ""; };
    if (word == "--help" || word == "-h" || word == "--version") return Options{word};
    if (word == "--vsock-port") {
      auto port = parse_port<std::uint32_t>(value());
      if (!port) return pass(port);
      options.vsock_port = *port;
    } else if (word == "--ports") {
      auto ports = parse_ports(value());
      if (!ports) return pass(ports);
      options.capture.ports = std::move(*ports);
    } else if (word == "--no-nftables") {
      options.capture.try_nftables = false;
    } else if (word == "--foreground") {
      options.foreground = true;
    } else if (options.command.empty() && (word == "start" || word == "env")) {
      options.command = word;
    } else {
      return fail("'{}' is not a command or an option", word);
    }
  }
  if (options.command.empty()) return fail("name a command");
  return options;
}

// The parent exits, which tells whoever started it that the network is ready.
Result<> go_to_background() {
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child > 0) ::_exit(0);
  ::setsid();
  if (::chdir("/") != 0) return fail_errno("cannot leave the working directory");
  // An early guest may have no /dev.
  UniqueFd nothing(::open("/dev/null", O_RDWR));
  if (!nothing) nothing.reset(::open("/", O_RDONLY));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    ::dup2(nothing.get(), stream);
  }
  return {};
}

// Returns only if it fails.
Result<> start_capturing(const Options& options) {
  // Otherwise a socket would take the number of a closed standard stream.
  for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;) fd = ::open("/", O_RDONLY | O_CLOEXEC);
  std::signal(SIGPIPE, SIG_IGN);
  if (rlimit descriptors{}; ::getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    descriptors.rlim_cur = descriptors.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptors);
  }
  const HostLink host(options.vsock_port);
  // First, so that a machine with no session keeps its routes.
  if (auto reached = host.fetch("/"); !reached) return pass(reached);
  auto listeners = Listeners::open(options.capture, host);
  if (!listeners) {
    return fail("{}; postern-guest must run as root, and only once", listeners.error().message);
  }
  auto written = write_setup_files(host, !listeners->captures_every_port());
  if (!written) return pass(written);
  if (const auto resolver = use_own_resolver(); !resolver) {
    std::fprintf(stderr, "postern-guest: %s; it should say: nameserver 127.0.0.1\n",
                 resolver.error().message.c_str());
  }
  if (!options.foreground) {
    if (auto left = go_to_background(); !left) return left;
  }
  listeners->serve(host);
}

Result<> run_command(const Options& options) {
  ::umask(022);
  if (options.command == "start") return start_capturing(options);
  Result<std::string> text = options.command == "--version" ? POSTERN_VERSION "\n" : usage;
  if (options.command == "env") {
    text = write_setup_files(HostLink(options.vsock_port), has_proxy_variables());
  }
  if (!text) return pass(text);
  std::fputs(text->c_str(), stdout);
  return {};
}

}  // namespace
}  // namespace postern::guest

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws, and that should end it
int main(int argc, char** argv) {
  const auto options = postern::guest::parse_options({argv, static_cast<std::size_t>(argc)});
  if (!options) {
    std::fprintf(stderr, "postern-guest: %s\n\n%s", options.error().message.c_str(),
                 postern::guest::usage);
    return 2;
  }
  const auto done = postern::guest::run_command(*options);
  if (!done) std::fprintf(stderr, "postern-guest: %s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
