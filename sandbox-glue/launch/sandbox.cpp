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

// A directory would open the host's files, and a socket can be connected anew in the host's
// network.
Result<> check_standard_stream(int fd, std::string_view name) {
  const auto option = [fd](int which) {
    int value = 0;
    socklen_t length = sizeof value;
    ::getsockopt(fd, SOL_SOCKET, which, &value, &length);
    return value;
  };
  struct stat status{};
  if (fd == sandbox_pty || ::fstat(fd, &status) != 0) return {};
  if (S_ISDIR(status.st_mode)) {
    return fail("{} is a directory, which would lead out of the sandbox; use --read", name);
  }
  if (S_ISSOCK(status.st_mode) && (option(SO_DOMAIN) != AF_UNIX || option(SO_TYPE) == SOCK_DGRAM)) {
    return fail("{} is a socket that would lead out of the sandbox; pipe it through cat", name);
  }
  return {};
}

// Nothing unless it is a regular file, open for reading only, that this user can reach by name.
std::optional<std::string> input_file_path(int fd) {
  std::error_code error;
  const auto link = fmt::format("/proc/self/fd/{}", fd);
  const auto path = std::filesystem::read_symlink(link, error);
  if (error || (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY ||
      !std::filesystem::is_regular_file(path, error) ||
      !std::filesystem::equivalent(path, link, error) || ::access(path.c_str(), R_OK) != 0) {
    return std::nullopt;
  }
  return path.native();
}

std::string init_plan_text(const SandboxPlan& plan) {
  std::string text;
  for (const int fd : plan.streams) text += fd == sandbox_pty ? 't' : '-';
  text += '\0';
  for (const auto& assignment : plan.environment) text += assignment + '\0';
  text += '\0';
  for (const auto& argument : plan.command) text += argument + '\0';
  return text;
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
  auto plan_file = view::memory_file(init_plan_text(plan));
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
  for (std::size_t index = 0; const auto* name : {"stdin", "stdout", "stderr"}) {
    if (auto safe = check_standard_stream(plan.streams[index++], name); !safe) co_return pass(safe);
  }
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
    : bubblewrap_(std::move(bubblewrap)), control_(std::move(control)), watch_(control_.get()) {}

void Sandbox::order(InitOrder order) {
  ::send(control_.get(), &order, 1, MSG_NOSIGNAL);
}

void Sandbox::signal(int number) {
  const auto byte = static_cast<char>(number);
  ::send(control_.get(), &byte, 1, MSG_NOSIGNAL);
}

Task<std::optional<InitReport>> Sandbox::next_report() {
  std::array<char, 1> report{};
  std::vector<UniqueFd> fds;
  ssize_t got = 0;
  do {
    co_await watch_.readable();
    got = receive_with_fds(control_.get(), report, fds);
  } while (got < 0 && errno == EAGAIN);
  if (got <= 0) co_return std::nullopt;
  if (static_cast<InitReport>(report[0]) == InitReport::processes) {
    if (!fds.empty()) proc_directory_ = std::move(fds.front());
    co_return co_await next_report();
  }
  if (!fds.empty()) pty_master_ = std::move(fds.front());
  co_return static_cast<InitReport>(report[0]);
}

void Sandbox::kill() {
  ::shutdown(control_.get(), SHUT_RDWR);
}

}  // namespace postern
