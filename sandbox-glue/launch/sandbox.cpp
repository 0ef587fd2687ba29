#include "sandbox-glue/launch/sandbox.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/launch/cures.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern {
namespace {

Result<UniqueFd> init_plan_file(const StandardStreams& streams,
                                const std::vector<std::string>& environment,
                                const std::vector<std::string>& command) {
  std::string text = stream_letters(streams) + '\0';
  for (const auto& assignment : environment) text += assignment + '\0';
  text += '\0';
  for (const auto& argument : command) text += argument + '\0';
  return view::memory_file(text);
}

Result<std::vector<std::string>> bubblewrap_arguments(const SandboxPlan& plan) {
  std::error_code error;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return fail("cannot find Postern's own binary: {}", error.message());
  std::vector<std::string> arguments{
      "bwrap",      "--unshare-user",       "--unshare-pid", "--unshare-ipc", "--unshare-uts",
      "--as-pid-1", "--unshare-cgroup-try", "--cap-drop",    "ALL",           "--die-with-parent"};
  arguments.insert(arguments.end(), plan.mounts.begin(), plan.mounts.end());
  // Root needs no capability to change the kernel's settings, some of which name programs to run.
  if (struct stat settings{};
      ::stat("/proc/sys", &settings) == 0 && settings.st_uid == ::geteuid()) {
    arguments.insert(arguments.end(), {"--ro-bind", "/proc/sys", "/proc/sys"});
  }
  if (const auto input = input_file_path(plan.streams[STDIN_FILENO])) {
    arguments.insert(arguments.end(), {"--ro-bind", *input, sandbox_stdin_path});
  }
  const std::string init(sandbox_init_path);
  // For `postern connect`, wherever the binary is installed.
  arguments.insert(arguments.end(), {"--symlink", init, "/run/postern/postern"});
  arguments.insert(arguments.end(), {"--ro-bind", self.native(), init});
  // What was written there would vanish.
  arguments.insert(arguments.end(), {"--remount-ro", "/", "--", init});
  return arguments;
}

// Bubblewrap runs outside the sandbox, so it gets none of the command's environment. It gets none
// of its streams either, since it would mount a terminal as /dev/console.
Result<std::unique_ptr<Child>> start_bubblewrap(const SandboxPlan& plan,
                                                const SandboxNetwork& network, int control,
                                                int complaints) {
  auto arguments = bubblewrap_arguments(plan);
  if (!arguments) return pass(arguments);
  auto plan_file = init_plan_file(plan.streams, plan.environment, plan.command);
  if (!plan_file) return pass(plan_file);

  Launch launch{.program = plan.bubblewrap,
                .arguments = std::move(*arguments),
                .fds = {-1, -1, complaints, control, plan_file->get()}};
  launch.fds.insert(launch.fds.end(), plan.streams.begin(), plan.streams.end());
  launch.fds.insert(launch.fds.end(), plan.mount_descriptors.begin(), plan.mount_descriptors.end());
  const int namespaces = static_cast<int>(launch.fds.size());
  launch.fds.push_back(network.user_namespace.get());
  launch.fds.push_back(network.network_namespace.get());
  launch.fds.push_back(plan.mount_namespace);
  launch.prepare = [namespaces, is_staged = plan.mount_namespace >= 0] {
    return ::setns(namespaces, CLONE_NEWUSER) == 0 && ::setns(namespaces + 1, CLONE_NEWNET) == 0 &&
           (!is_staged || ::setns(namespaces + 2, CLONE_NEWNS) == 0) && ::close(namespaces) == 0 &&
           ::close(namespaces + 1) == 0 && ::close(namespaces + 2) == 0;
  };
  return Child::start(launch);
}

Error bubblewrap_failure(int complaints, int status) {
  ::lseek(complaints, 0, SEEK_SET);
  const std::string text = read_all(complaints).value_or("");
  std::string message = trim(text).empty() ? fmt::format("bubblewrap ended with status {}", status)
                                           : printable(trim(text));
  if (const auto cure = bubblewrap_cure(text); !cure.empty()) message += "\n" + cure;
  return {"cannot make the sandbox: " + message};
}

}  // namespace

Result<std::filesystem::path> find_bubblewrap(std::string_view search_path,
                                              const std::filesystem::path& workspace) {
  // The system's comes first, since PATH may lead to places that some sandbox can write.
  const auto directories = fmt::format("/usr/bin:/usr/local/bin:/bin:{}", search_path);
  for (const auto directory : split(directories, ':')) {
    std::error_code error;
    auto found = std::filesystem::canonical(
        find_program("bwrap", directory).value_or(std::filesystem::path()), error);
    if (!error && !found.native().starts_with(workspace.native() + "/")) return found;
  }
  return fail(
      "bubblewrap (bwrap) is not installed. Install the package: sudo apt-get install bubblewrap");
}

Task<Result<std::unique_ptr<Sandbox>>> Sandbox::create(const SandboxPlan& plan,
                                                       const SandboxNetwork& network) {
  if (auto safe = check_standard_streams(plan.streams); !safe) co_return pass(safe);
  auto control = socket_pair();
  if (!control) co_return pass(control);
  auto complaints = view::memory_file("");
  if (!complaints) co_return pass(complaints);
  auto child = start_bubblewrap(plan, network, control->second.get(), complaints->get());
  if (!child) co_return pass(child);
  control->second.reset();

  auto sandbox = std::make_unique<Sandbox>(std::move(*child), std::move(control->first));
  const auto report = co_await sandbox->next_report();
  if (report == InitReport::ready) co_return std::move(sandbox);
  const int status = co_await sandbox->wait();
  co_return std::unexpected(bubblewrap_failure(complaints->get(), status));
}

Sandbox::Sandbox(std::unique_ptr<Child> bubblewrap, UniqueFd control)
    : SandboxCommand(std::move(control)), bubblewrap_(std::move(bubblewrap)) {}

Result<UniqueFd> Sandbox::join(UniqueFd client, const std::vector<std::string>& command,
                               const std::vector<std::string>& environment) {
  auto plan = init_plan_file({}, environment, command);
  if (!plan) return plan;
  auto lifeline = socket_pair();
  if (!lifeline) return pass(lifeline);
  const std::array fds{std::move(client), std::move(*plan), std::move(lifeline->second)};
  if (!order(InitOrder::join, fds)) return fail_errno("cannot reach the sandbox's init");
  return std::move(lifeline->first);
}

}  // namespace postern
