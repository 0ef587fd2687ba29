// `session mount`, `publish`, `host-port` and `reload`.
#include "app/api/run_documents.hpp"
#include "app/commands/session/create.hpp"
#include "app/commands/session/found.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct RunChangeOptions {
  std::string name;
  std::string path;
  std::string port;
  bool write = false;
  bool remove = false;
};

template <class Document>
Task<int> change_run(const StateDirectory& state, std::string name, std::string_view route,
                     Document document) {
  const Result<FoundSession> found = co_await find_session(state, std::move(name));
  if (!found) co_return report(found.error(), exit_failure);
  const auto changed = co_await found->process.post<api::RunChanged>(found->route(route), document);
  if (!changed) co_return report(changed.error());
  std::string text;
  for (const auto& line : changed->done) {
    text += fmt::format("{}: {}\n", printable(found->session.name), line);
  }
  const int status = print_output(text);
  for (const auto& line : changed->warnings) warn(line);
  co_return status;
}

Task<int> session_mount(const StateDirectory& state, const RunChangeOptions& options) {
  std::error_code ignored;
  const api::NewMount document{std::filesystem::absolute(options.path, ignored), options.write};
  return change_run(state, options.name, "mounts", document);
}

Task<int> session_publish(const StateDirectory& state, const RunChangeOptions& options) {
  return change_run(state, options.name, "published",
                    api::PortChange{options.port, options.remove});
}

Task<int> session_host_port(const StateDirectory& state, const RunChangeOptions& options) {
  return change_run(state, options.name, "host-ports",
                    api::PortChange{options.port, options.remove});
}

Task<int> session_reload(const StateDirectory& state, const RunChangeOptions& options) {
  return change_run(state, options.name, "reload", Done{});
}

}  // namespace

void add_run_change_commands(Command& session, CommonOptions& common) {
  const auto options = std::make_shared<RunChangeOptions>();
  const auto add = [&](const char* name, const char* help, auto task) {
    Command command = session.subcommand(name, help);
    command.argument("NAME", options->name, "The run's name or id");
    act_on_state(command, common, options, task);
    return command;
  };
  Command mount = add("mount", "Show a path in a run's sandbox", session_mount);
  mount.argument("PATH", options->path, "As --read takes it");
  mount.flag("--write", options->write, "Make it writable");

  Command publish =
      add("publish", "Show a server of a run's sandbox on the host's loopback", session_publish);
  publish.argument("PORT", options->port, "PORT or HOST_PORT:PORT");
  publish.flag("--remove", options->remove, "Stop doing so");

  Command host_port =
      add("host-port", "Give a run's sandbox a port of the host's loopback", session_host_port);
  host_port.argument("PORT", options->port, "The same number inside and outside");
  host_port.flag("--remove", options->remove, "Take it back, and close its connections");

  add("reload", "Have a run read its config again", session_reload);
}

}  // namespace postern
