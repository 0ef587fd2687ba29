#include "sandbox-glue/launch/mounted_files.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <climits>
#include <filesystem>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/files.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/launch/syscall_filter.hpp"

namespace postern {
namespace {

constexpr std::size_t most_replaced_bytes = std::size_t{16} << 20U;
// Linux 6.6: the two processes take turns on one core, which is several times faster.
constexpr unsigned long set_notification_flags = _IOW('!', 4, std::uint64_t);
constexpr unsigned long wake_up_in_turn = 1;

constexpr scmp_arg_cmp int_is(unsigned argument, int value, scmp_datum_t mask = 0xffffffff) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, static_cast<unsigned>(value)};
}

// The conditions spare `rm -r`, `cp -r` and `tar` the detour.
Result<std::string> replacing_calls_filter() {
  const CPtr<void, seccomp_release> filter(seccomp_init(SCMP_ACT_ALLOW));
  add_32_bit_entry_point(filter.get());
  const auto divert = [&filter](int call, std::initializer_list<scmp_arg_cmp> when) {
    seccomp_rule_add_array(filter.get(), SCMP_ACT_NOTIFY, call, static_cast<unsigned>(when.size()),
                           std::data(when));
  };
  divert(SCMP_SYS(rename), {});
  divert(SCMP_SYS(renameat), {});
  divert(SCMP_SYS(renameat2), {int_is(4, 0)});
  divert(SCMP_SYS(unlink), {});
  divert(SCMP_SYS(unlinkat), {int_is(0, AT_FDCWD), int_is(2, 0)});
  constexpr int as_git_creates = O_WRONLY | O_CREAT | O_EXCL;
  divert(SCMP_SYS(openat),
         {int_is(0, AT_FDCWD), int_is(2, as_git_creates, as_git_creates | O_NOCTTY | O_CLOEXEC),
          int_is(3, 0666, 0666)});
  const UniqueFd file(::memfd_create("filter", MFD_CLOEXEC));
  seccomp_export_bpf(filter.get(), file.get());
  ::lseek(file.get(), 0, SEEK_SET);
  return read_all(file.get());
}

bool is_mounted_file(int directory, const char* path) {
  struct statx status{};
  return ::statx(directory, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_TYPE, &status) == 0 &&
         S_ISREG(status.stx_mode) && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// A path as the caller means it, which may be in a mount namespace of its own.
class CallersPath {
 public:
  CallersPath(pid_t caller, std::uint64_t directory, std::uint64_t address) {
    std::array<char, PATH_MAX> text;
    const iovec here{text.data(), text.size()};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is in another process
    const iovec there{reinterpret_cast<void*>(address), text.size()};
    const auto got = std::max<ssize_t>(::process_vm_readv(caller, &here, 1, &there, 1, 0), 0);
    path_.assign(text.data(), ::strnlen(text.data(), static_cast<std::size_t>(got)));
    const auto number = static_cast<int>(directory);
    start_ = fmt::format("/proc/{}/{}", caller,
                         is_absolute()        ? "root"
                         : number == AT_FDCWD ? "cwd"
                                              : fmt::format("fd/{}", number));
  }

  bool is_mounted() const { return is_mounted_file(AT_FDCWD, (start_ + '/' + path_).c_str()); }

  UniqueFd open(int flags) const { return open_from_start(path_, flags | O_NOFOLLOW | O_NONBLOCK); }

  bool remove() const {
    const std::filesystem::path path(path_);
    const auto parent = open_from_start(path.parent_path() / ".", O_PATH);
    return ::unlinkat(parent.get(), path.filename().c_str(), 0) == 0;
  }

 private:
  bool is_absolute() const { return path_.starts_with('/'); }

  // No link may lead from the caller's view of the files into this process's.
  UniqueFd open_from_start(const std::string& path, int flags) const {
    const UniqueFd start(::open(start_.c_str(), O_PATH | O_CLOEXEC));
    open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC),
                 .resolve = is_absolute() ? 0U + RESOLVE_IN_ROOT : 0U + RESOLVE_NO_SYMLINKS};
    return UniqueFd(
        static_cast<int>(::syscall(SYS_openat2, start.get(), path.c_str(), &how, sizeof how)));
  }

  std::string path_;
  std::string start_;
};

bool move_into(const CallersPath& from, const CallersPath& to) {
  const UniqueFd source = from.open(O_RDONLY);
  const UniqueFd target = to.open(O_WRONLY);
  struct stat status{};
  if (!target || ::fstat(source.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_mounted_file(target.get(), "") || is_mounted_file(source.get(), "")) {
    return false;
  }
  const auto content = read_all(source.get(), most_replaced_bytes);
  return content && write_all(target.get(), *content) &&
         ::ftruncate(target.get(), static_cast<off_t>(content->size())) == 0 &&
         ::fchmod(target.get(), status.st_mode & 0777U) == 0 && from.remove();
}

// Git removes a file and creates it again. Any other program is told that it can't be removed.
bool is_git(pid_t caller) {
  return read_file(fmt::format("/proc/{}/comm", caller)).value_or("") == "git\n";
}

// Gives whether the caller has its answer.
bool reopen(int diverted, const seccomp_notif& call, const CallersPath& path) {
  const UniqueFd file = path.open(O_WRONLY);
  struct stat status{};
  if (!file || !is_mounted_file(file.get(), "") || ::fstat(file.get(), &status) != 0) return false;
  const mode_t execute = (call.data.args[3] & S_IXUSR) != 0 ? (status.st_mode & 0444U) >> 2U : 0;
  const seccomp_notif_addfd given{
      .id = call.id, .flags = SECCOMP_ADDFD_FLAG_SEND, .srcfd = static_cast<unsigned>(file.get())};
  return ::ftruncate(file.get(), 0) == 0 &&
         ::fchmod(file.get(), (status.st_mode & 0666U) | execute) == 0 &&
         ::ioctl(diverted, SECCOMP_IOCTL_NOTIF_ADDFD, &given) >= 0;
}

int native_number_of(const seccomp_data& call) {
  if (call.arch == seccomp_arch_native()) return call.nr;
  for (const char* name : {"rename", "renameat", "renameat2", "unlink", "unlinkat", "openat"}) {
    if (seccomp_syscall_resolve_name_arch(call.arch, name) == call.nr) {
      return seccomp_syscall_resolve_name(name);
    }
  }
  return __NR_SCMP_ERROR;
}

void answer_call(int diverted, const seccomp_notif& call) {
  const auto caller = static_cast<pid_t>(call.pid);
  const int number = native_number_of(call.data);
  const bool has_directories = number != SCMP_SYS(rename) && number != SCMP_SYS(unlink);
  const auto path = [&](std::size_t index) {
    const auto* arguments = call.data.args;
    return has_directories ? CallersPath(caller, arguments[2 * index], arguments[(2 * index) + 1])
                           : CallersPath(caller, static_cast<unsigned>(AT_FDCWD), arguments[index]);
  };
  const bool creates = number == SCMP_SYS(openat);
  const bool removes = number == SCMP_SYS(unlink) || number == SCMP_SYS(unlinkat);
  const CallersPath file = path(creates || removes ? 0 : 1);
  bool is_done = false;
  if (file.is_mounted()) {
    if (creates && is_git(caller) && reopen(diverted, call, file)) return;
    is_done =
        removes ? is_git(caller) && file.open(O_WRONLY) : !creates && move_into(path(0), file);
  }
  seccomp_notif_resp answer{.id = call.id,
                            .flags = is_done ? 0 : unsigned{SECCOMP_USER_NOTIF_FLAG_CONTINUE}};
  ::ioctl(diverted, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace

void divert_replacing_calls(int socket) {
  auto filter = replacing_calls_filter().value_or("");
  const sock_fprog program{static_cast<unsigned short>(filter.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(filter.data())};
  // Without the second flag, a signal could repeat a call that has been carried out.
  const std::array diverted{UniqueFd(static_cast<int>(::syscall(
      SYS_seccomp, SECCOMP_SET_MODE_FILTER,
      SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program)))};
  if (diverted[0]) send_with_fds(socket, "d", diverted);
}

void serve_replacing_calls(UniqueFd socket) {
  pollfd sent{socket.get(), POLLIN, 0};
  std::array<char, 1> byte{};
  std::vector<UniqueFd> fds;
  TEMP_FAILURE_RETRY(::poll(&sent, 1, -1));
  receive_with_fds(socket.get(), byte, fds);
  if (fds.empty()) return;
  const int diverted = fds.front().get();
  ::ioctl(diverted, set_notification_flags, wake_up_in_turn);
  for (pollfd users{diverted, 0, 0};;) {
    seccomp_notif call{};
    if (::ioctl(diverted, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
      answer_call(diverted, call);
    } else if (::poll(&users, 1, 0) > 0 && (users.revents & POLLHUP) != 0) {
      return;
    }
  }
}

}  // namespace postern
