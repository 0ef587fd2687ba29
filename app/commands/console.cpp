#include <csignal>
#include <cstdlib>

#include "app/commands/audit/audit.hpp"
#include "app/commands/commands.hpp"
#include "app/console/server.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

struct ConsoleFlags {
  AuditDirectoryFlags source;
  std::vector<std::string> key_files;
  std::string port = "0";
  bool reindex = false;
};

Task<int> serve_console(UniqueFd socket, ConsoleSources sources) {
  const auto endpoint = local_endpoint(socket.get());
  if (!endpoint) co_return report(exit_failure, "cannot tell which port the console has");
  // Before the server's threads start, so that they inherit the mask.
  const std::vector<int> endings{SIGINT, SIGTERM, SIGHUP};
  Signals signals(endings);
  ConsoleServer server(std::move(socket), std::move(sources));
  const auto url = fmt::format("http://{}/#token={}\n", endpoint->to_string(), server.token());
  if (const int status = print_output(url); status != 0) co_return status;
  log_line("open that address in a browser, and keep it to yourself; Ctrl-C ends");
  co_await unless(server.serve(), signals.next());
  // A verification can't be interrupted, and writes nothing.
  if (server.is_verifying()) std::_Exit(0);
  co_return 0;
}

int run_console(const CommonOptions& common, const ConsoleFlags& flags) {
  const auto port = parse_integer<std::uint16_t>(flags.port);
  if (!port) {
    return report(exit_usage,
                  "--port takes a number up to 65535, not '{}'; the address is always {}",
                  printable(flags.port), console_address().to_string());
  }
  const auto keys = [&common, &flags] { return trusted_audit_keys(common, flags.key_files); };
  if (!flags.key_files.empty()) {
    if (const auto given = keys(); !given) return report(given.error(), exit_usage);
  }
  std::optional<StateDirectory> state;
  if (flags.source.directories.empty()) {
    const auto path = common.state_directory();
    if (!path) return report(path.error(), exit_usage);
    auto opened = StateDirectory::open(*path);
    if (!opened) return report(opened.error(), exit_failure);
    state = std::move(*opened);
  }
  const auto directories = flags.source.resolve(common);
  if (!directories) return report(directories.error(), exit_usage);
  auto socket = listen_tcp({console_address(), *port});
  if (!socket) return report(socket.error(), exit_failure);
  auto index = open_current_index(
      *directories, flags.reindex ? AuditIndex::Start::rebuild : AuditIndex::Start::reuse);
  if (!index) return report(index.error(), exit_failure);
  Loop loop;
  return loop.run(
      serve_console(std::move(*socket), {*directories, std::move(*index), keys, std::move(state)}));
}

}  // namespace

void add_console_command(Command& parent, CommonOptions& common) {
  const auto flags = std::make_shared<ConsoleFlags>();
  Command command =
      parent.subcommand("console", "Serve a web page of questions, sessions and the audit log");
  command.option("--port", "PORT", flags->port, "The port to listen on; by default a free one");
  flags->source.add_to(command);
  command.option("--public-key", "FILE", flags->key_files,
                 "Verify with this key in place of Postern's own; may be repeated");
  command.flag("--reindex", flags->reindex, "Build the index anew first");
  command.action([flags, &common] { return run_console(common, *flags); });
}

}  // namespace postern
