#include "sandbox-glue/launch/command.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proxy/io/sockets.hpp"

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

}  // namespace

Result<> check_standard_streams(const StandardStreams& streams) {
  for (std::size_t index = 0; const auto* name : {"stdin", "stdout", "stderr"}) {
    if (auto safe = check_standard_stream(streams[index++], name); !safe) return safe;
  }
  return {};
}

std::string stream_letters(const StandardStreams& streams) {
  std::string letters;
  for (const int fd : streams) letters += fd == sandbox_pty ? 't' : '-';
  return letters;
}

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

bool SandboxCommand::order(InitOrder order, std::span<const UniqueFd> fds) {
  return send_with_fds(control_.get(), std::string(1, static_cast<char>(order)), fds) == 1;
}

void SandboxCommand::signal(int number) {
  const auto byte = static_cast<char>(number);
  ::send(control_.get(), &byte, 1, MSG_NOSIGNAL);
}

Task<std::optional<InitReport>> SandboxCommand::next_report() {
  std::array<char, 1> byte{};
  std::vector<UniqueFd> fds;
  ssize_t got = 0;
  do {
    co_await watch_.readable();
    got = receive_with_fds(control_.get(), byte, fds);
  } while (got < 0 && errno == EAGAIN);
  const auto report = static_cast<InitReport>(byte[0]);
  if (got > 0 && report == InitReport::processes) {
    if (!fds.empty()) proc_directory_ = std::move(fds.front());
    co_return co_await next_report();
  }
  if (got > 0 && report != InitReport::ended) {
    if (!fds.empty()) mount_namespace_ = std::move(fds[0]);
    if (fds.size() > 1) pty_master_ = std::move(fds[1]);
    co_return report;
  }
  if (std::uint8_t status = 0; got > 0 && ::read(control_.get(), &status, 1) == 1) status_ = status;
  has_ended_ = true;
  ended_.notify();
  co_return std::nullopt;
}

Task<> SandboxCommand::reports_ended() {
  while (!has_ended_) co_await ended_;
}

void SandboxCommand::kill() {
  ::shutdown(control_.get(), SHUT_RDWR);
}

}  // namespace postern
