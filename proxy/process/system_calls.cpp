#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"
#include "proxy/process/confinement_layers.hpp"

namespace postern {
namespace {

// By name, since architectures differ in which of them they have.
constexpr std::string_view calls_on_descriptors =
    "read readv pread64 write writev pwrite64 lseek _llseek close fstat fstat64 newfstatat "
    "fstatat64 statx fstatfs fstatfs64 fsync fdatasync ftruncate ftruncate64 flock pipe2 splice";
constexpr std::string_view calls_on_sockets =
    "accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt recv recvfrom "
    "recvmsg recvmmsg send sendto sendmsg sendmmsg";
constexpr std::string_view calls_that_wait =
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2 poll ppoll ppoll_time64 "
    "timerfd_create timerfd_settime timerfd_settime64 futex futex_time64 nanosleep clock_nanosleep "
    "clock_nanosleep_time64 sched_yield restart_syscall";
constexpr std::string_view calls_about_itself =
    "brk munmap mremap madvise membarrier rseq set_robust_list rt_sigaction rt_sigprocmask "
    "rt_sigreturn sigreturn sigaltstack exit exit_group getpid gettid getuid geteuid getgid "
    "getegid getrandom getrusage sched_getaffinity sysinfo uname clock_gettime clock_gettime64 "
    "clock_getres gettimeofday time";
// Of the calls that change a path, only these two. With `rename` or `link`, a kernel that has no
// Landlock would let a secret be moved to where a sandbox can read it.
constexpr std::string_view calls_that_remove = "unlink unlinkat";
constexpr std::string_view calls_on_files =
    "openat openat2 getdents64 mkdirat renameat renameat2 symlinkat readlinkat fchmod utimensat "
    "utimensat_time64 fsetxattr statfs statfs64 memfd_create recvmsg sendmsg";
constexpr std::string_view calls_of_sanitizers =
    "open openat mmap mprotect clone fork vfork execve wait4 ptrace prctl prlimit64 getrlimit "
    "getdents64 readlink readlinkat access faccessat stat lstat statfs getcwd getppid pipe "
    "dup dup2 dup3 close_range fcntl arch_prctl set_tid_address mkdir mkdirat";

// The kernel ignores the upper half of an `int`, so the filter must too.
constexpr scmp_arg_cmp argument_is(unsigned index, scmp_datum_t value,
                                   scmp_datum_t mask = 0xffffffff) {
  return {index, SCMP_CMP_MASKED_EQ, mask, value};
}

class ProxyFilter {
 public:
  using Conditions = std::initializer_list<scmp_arg_cmp>;

  void allow(std::string_view names, Conditions conditions = {}) {
    add(SCMP_ACT_ALLOW, names, conditions);
  }
  void add(std::uint32_t action, std::string_view names, Conditions conditions) {
    for (const auto name : split(names, ' ')) {
      const std::string text(name);
      if (seccomp_syscall_resolve_name_rewrite(SCMP_ARCH_NATIVE, text.c_str()) < 0) continue;
      const int number = seccomp_syscall_resolve_name(text.c_str());
      note(seccomp_rule_add_array(filter_.get(), action, number,
                                  static_cast<unsigned>(conditions.size()), std::data(conditions)));
    }
  }

  Result<> load() {
    constexpr std::uint32_t binary_tree = 2;
    note(seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_OPTIMIZE, binary_tree));
    note(seccomp_attr_set(filter_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    note(seccomp_load(filter_.get()));
    if (status_ == 0) return {};
    return fail("the proxy cannot confine itself with seccomp: {}",
                std::generic_category().message(-status_));
  }

 private:
  // libseccomp gives a negative errno, also for a filter that it could not make.
  void note(int status) { status_ = std::min(status_, status); }

  // On ENOSYS a library that tries a newer call, such as `clone3`, falls back to the older one.
  CPtr<void, seccomp_release> filter_{seccomp_init(SCMP_ACT_ERRNO(ENOSYS))};
  int status_ = 0;
};

// The only Unix sockets that can be made are stream pairs, for libssh. Like those that are handed
// in, they can't be connected again. So the control socket is out of reach, which Landlock alone
// would not see to.
void allow_network_sockets(ProxyFilter& filter) {
  constexpr scmp_datum_t type_bits = 0xf;
  for (const scmp_datum_t family : {scmp_datum_t{AF_INET}, scmp_datum_t{AF_INET6}}) {
    for (const scmp_datum_t type : {SOCK_STREAM, SOCK_DGRAM}) {
      const scmp_datum_t protocol = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
      for (const scmp_datum_t named : {scmp_datum_t{0}, protocol}) {
        filter.allow("socket", {argument_is(0, family), argument_is(1, type, type_bits),
                                argument_is(2, named)});
      }
    }
  }
  filter.allow("socketpair", {argument_is(0, AF_UNIX), argument_is(1, SOCK_STREAM, type_bits)});
  // For `getifaddrs`.
  filter.allow("socket", {argument_is(0, AF_NETLINK), argument_is(2, NETLINK_ROUTE)});
  // On this error `if_nametoindex` tries another family.
  filter.add(SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", {argument_is(0, AF_UNIX)});
  for (const int request : {FIONBIO, FIONREAD, SIOCOUTQ, SIOCOUTQNSD, SIOCGIFINDEX, SIOCGIFNAME}) {
    filter.allow("ioctl", {argument_is(1, static_cast<scmp_datum_t>(request))});
  }
}

// A file that exists can't be opened at all, whether or not the kernel has Landlock.
void allow_new_files(ProxyFilter& filter) {
  constexpr scmp_datum_t kind = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_DIRECTORY | O_PATH;
  filter.allow("openat", {argument_is(2, O_WRONLY | O_CREAT | O_EXCL, kind)});
  filter.allow("openat", {argument_is(2, O_RDONLY | O_DIRECTORY, kind)});  // to sync it
  filter.add(SCMP_ACT_ERRNO(EACCES), "openat", {argument_is(2, O_RDONLY, kind)});

  // F_SETOWN and O_ASYNC are left out: they signal other processes.
  for (const int command : {F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_OFD_SETLK, F_SETLK,
                            F_GETLK, F_GETPIPE_SZ, F_SETPIPE_SZ}) {
    filter.allow("fcntl fcntl64", {argument_is(1, static_cast<scmp_datum_t>(command))});
  }
  filter.allow("fcntl fcntl64", {argument_is(1, F_SETFL), argument_is(2, 0, O_ASYNC)});
}

// Threads but no processes, and memory but no new code.
void allow_threads_and_memory(ProxyFilter& filter) {
  filter.allow("clone", {argument_is(0, CLONE_THREAD, CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET)});
  filter.allow("mmap mmap2 mprotect", {argument_is(2, 0, PROT_EXEC)});
  filter.allow("prlimit64", {argument_is(0, 0), {2, SCMP_CMP_EQ, 0, 0}});  // only to read its own
  for (const int option : {PR_SET_NAME, PR_GET_NAME}) {
    filter.allow("prctl", {argument_is(0, static_cast<scmp_datum_t>(option))});
  }
}

}  // namespace

Result<> restrict_system_calls(Leeway leeway) {
  ProxyFilter filter;
  for (const auto names : {calls_on_descriptors, calls_on_sockets, calls_that_wait,
                           calls_about_itself, calls_that_remove}) {
    filter.allow(names);
  }
  allow_network_sockets(filter);
  filter.allow("tgkill", {argument_is(0, static_cast<scmp_datum_t>(::getpid()))});  // for `abort`
  if (leeway == Leeway::sanitizers) {
    filter.allow(calls_of_sanitizers);
  } else {
    allow_new_files(filter);
    allow_threads_and_memory(filter);
  }
  return filter.load();
}

Result<> restrict_to_file_calls(Leeway leeway) {
  ProxyFilter filter;
  for (const auto names : {calls_on_descriptors, calls_that_wait, calls_about_itself,
                           calls_that_remove, calls_on_files}) {
    filter.allow(names);
  }
  filter.allow("tgkill", {argument_is(0, static_cast<scmp_datum_t>(::getpid()))});
  if (leeway == Leeway::sanitizers) {
    filter.allow(calls_of_sanitizers);
    return filter.load();
  }
  filter.allow("mmap mmap2 mprotect", {argument_is(2, 0, PROT_EXEC)});
  for (const int command : {F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL}) {
    filter.allow("fcntl fcntl64", {argument_is(1, static_cast<scmp_datum_t>(command))});
  }
  filter.allow("fcntl fcntl64", {argument_is(1, F_SETFL), argument_is(2, 0, O_ASYNC)});
  return filter.load();
}

}  // namespace postern
