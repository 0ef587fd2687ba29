// Each attempt is made in a child that has confined itself as a release build's proxy does, on
// files and sockets that the test made.
#include "proxy/process/confinement.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <functional>
#include <thread>

#include <openssl/crypto.h>

#include "faults.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/process/confinement_layers.hpp"

namespace postern {
namespace {

using Attempts = std::vector<std::pair<std::string, Trial>>;

bool opens(const std::filesystem::path& path, int flags) {
  return static_cast<bool>(UniqueFd(::open(path.c_str(), flags | O_CLOEXEC, 0600)));
}

bool makes(const std::filesystem::path& path) {
  return opens(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
}

// Either of the two could send to any socket.
bool makes_datagram_pair() {
  std::array<int, 2> fds{};
  return ::socketpair(AF_UNIX, SOCK_DGRAM, 0, fds.data()) == 0;
}

struct Machine {
  Machine() { std::filesystem::create_directory(audit); }

  // Each must work without the confinement, or its refusal would show nothing.
  void check_refused(const Trial& prepare, const Attempts& attempts) const {
    for (const auto& [name, attempt] : attempts) {
      INFO(name);
      scratch.write("secret", "made up");
      CHECK(outcome_of(prepare, attempt) == "refused");
      CHECK(outcome_of([] { return true; }, attempt) == "done");
    }
  }

  Scratch scratch;
  std::filesystem::path audit = scratch / "audit";
  std::filesystem::path secret = scratch / "secret";
  Trial confine = [this] { return confine_process(audit, Leeway::none).has_value(); };
};

TEST_CASE("seccomp alone keeps the proxy from files, programs, processes and Unix sockets") {
  const Machine host;
  const auto beside_the_log = host.scratch.write("audit/secret", "made up");
  const auto control = listen_unix(host.scratch / "control");
  REQUIRE(control);
  const pid_t parent = ::getpid();
  const Attempts attempts{
      {"read a secret", [&] { return opens(host.secret, O_RDONLY); }},
      {"read one in the audit directory", [&] { return opens(beside_the_log, O_RDONLY); }},
      {"read one by opening it to write", [&] { return opens(host.secret, O_RDWR | O_CREAT); }},
      {"read one in a new thread",
       [&] {
         bool opened = false;
         std::thread([&] { opened = opens(host.secret, O_RDONLY); }).join();
         return opened;
       }},
      {"overwrite a file", [&] { return opens(host.secret, O_WRONLY | O_TRUNC); }},
      {"move a secret", [&] { return ::rename(host.secret.c_str(), beside_the_log.c_str()) == 0; }},
      {"link to a secret",
       [&] { return ::link(host.secret.c_str(), (host.audit / "link").c_str()) == 0; }},
      {"open a secret to others", [&] { return ::chmod(host.secret.c_str(), 0644) == 0; }},
      {"run a program", [] { return ::execl("/bin/true", "true", nullptr) == 0; }},
      {"fork", [] { return ::fork() >= 0; }},
      {"map new code",
       [] {
         return ::mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
                MAP_FAILED;
       }},
      {"use ptrace", [] { return ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0; }},
      {"let itself be traced", [] { return ::prctl(PR_SET_DUMPABLE, 1UL) == 0; }},
      {"signal a process", [&] { return ::kill(parent, 0) == 0; }},
      {"signal its thread", [&] { return ::syscall(SYS_tgkill, parent, parent, 0) == 0; }},
      {"have a socket signal it",
       [&] { return ::fcntl(control->get(), F_SETOWN, ::getpid()) == 0; }},
      {"look at its limits",
       [&] {
         rlimit limit{};
         return ::prlimit(parent, RLIMIT_NOFILE, nullptr, &limit) == 0;
       }},
      {"reach the control socket",
       [&] { return connect_unix(host.scratch / "control").has_value(); }},
      {"make a pair of datagram sockets", makes_datagram_pair},
      {"use another ioctl", [&] { return ::ioctl(control->get(), FIOCLEX) == 0; }},
  };
  host.check_refused([] { return restrict_system_calls(Leeway::none).has_value(); }, attempts);
  std::filesystem::remove(host.audit / "link");
  host.check_refused(host.confine, attempts);
}

TEST_CASE("a stream pair that the proxy makes can't be connected to the control socket") {
  const Machine host;
  const auto control = listen_unix(host.scratch / "control");
  REQUIRE(control);
  sockaddr_un address{.sun_family = AF_UNIX};
  (host.scratch / "control").native().copy(address.sun_path, sizeof address.sun_path - 1);
  const auto stays_connected = [&address] {
    auto pair = socket_pair();
    if (!pair) return false;
    pair->second.reset();
    const auto* target = reinterpret_cast<const sockaddr*>(&address);
    return ::connect(pair->first.get(), target, sizeof address) != 0 && errno == EISCONN;
  };
  CHECK(outcome_of(host.confine, stays_connected) == "done");
}

TEST_CASE("with Landlock the proxy makes and removes files only in the audit directory") {
  const Machine host;
  const Attempts attempts{
      {"make a file", [&] { return makes(host.scratch / "planted"); }},
      {"remove a file", [&] { return ::unlink(host.secret.c_str()) == 0; }},
  };
  if (landlock_version() == 0) {
    const auto says_so = [&] {
      const auto confined = confine_process(host.audit, Leeway::none);
      return confined && confined->describe() == "seccomp";
    };
    CHECK(outcome_of([] { return true; }, says_so) == "done");
    return;
  }
  host.check_refused(host.confine, attempts);
  const auto landlock_alone = [&] {
    return ::chdir(host.audit.c_str()) == 0 &&
           ::prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0 &&
           restrict_with_landlock(Leeway::none).has_value();
  };
  host.check_refused(
      landlock_alone,
      {{"read a secret", [&] { return opens(host.secret, O_RDONLY); }},
       {"run a program", [] { return ::execl("/bin/true", "true", nullptr) == 0; }}});
}

TEST_CASE("a confined proxy can still do its work") {
  const Machine host;
  const Attempts attempts{
      {"keep a log",
       [&] {
         const auto path = host.audit / "log";
         const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
         return write_all(file.get(), "record") && ::ftruncate(file.get(), 1) == 0 &&
                ::fdatasync(file.get()) == 0 && opens(host.audit, O_RDONLY | O_DIRECTORY) &&
                ::unlink(path.c_str()) == 0;
       }},
      {"run a loop in a new thread",
       [] {
         std::thread([] { Loop().run(sleep_for(std::chrono::milliseconds(1))); }).join();
         return true;
       }},
      {"list the host's addresses",
       [] {
         ifaddrs* first = nullptr;
         return ::getifaddrs(&first) == 0;
       }},
      {"splice",
       [] {
         std::array<int, 2> from{};
         std::array<int, 2> to{};
         return ::pipe2(from.data(), O_NONBLOCK) == 0 && ::pipe2(to.data(), O_NONBLOCK) == 0 &&
                ::fcntl(to[0], F_SETPIPE_SZ, 4096) > 0 && write_all(from[1], "x") &&
                ::splice(from[0], nullptr, to[1], nullptr, 1, 0) == 1;
       }},
  };
  for (const auto& [name, attempt] : attempts) {
    INFO(name);
    CHECK(outcome_of(host.confine, attempt) == "done");
  }
}

TEST_CASE("a process with a thread that would escape is not confined") {
  const Machine host;
  const auto start_thread = [] {
    std::thread(::pause).detach();
    return true;
  };
  CHECK(outcome_of(start_thread, host.confine) == "refused");
}

TEST_CASE("a step of the confinement that fails is an error, and is named") {
  const Machine host;
  const auto fails_with = [&](const Trial& fault, std::string_view words) {
    return outcome_of(
        fault, [&] { return error_of(confine_process(host.audit, Leeway::none)).contains(words); });
  };
  const auto no_seccomp = [] {
    return failing("prctl", EINVAL, {{0, SCMP_CMP_EQ, PR_SET_SECCOMP, 0}})() &&
           failing("seccomp", EINVAL)();
  };
  const auto no_openssl = [] {
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr);
    OPENSSL_cleanup();
    return true;
  };
  CHECK(fails_with(no_openssl, "OpenSSL") == "done");
  CHECK(fails_with(failing("chdir", ENOENT), "cannot open the audit directory") == "done");
  CHECK(fails_with(failing("prctl", EINVAL), "no_new_privs") == "done");
  CHECK(fails_with(no_seccomp, "seccomp") == "done");
  if (landlock_version() == 0) return;
  for (const Trial& fault :
       {failing("landlock_create_ruleset", ENOMEM, {{0, SCMP_CMP_NE, 0, 0}}),
        failing("openat", ENFILE, {with_bits(2, O_PATH)}), failing("landlock_add_rule", ENOMEM),
        failing("landlock_restrict_self", E2BIG)}) {
    CHECK(fails_with(fault, "Landlock") == "done");
  }
}

TEST_CASE("a read-only audit directory is left for the log to report") {
  const Machine host;
  const auto read_only = [] {
    return failing("faccessat", EROFS)() && failing("faccessat2", EROFS)();
  };
  CHECK(outcome_of(read_only, host.confine) == "done");
}

TEST_CASE("sanitizers get room for their reports, and no more") {
  const Machine host;
  std::filesystem::create_directory(host.scratch / "reports");
  const auto confine = [&] {
    ::unsetenv("LSAN_OPTIONS");
    ::setenv("ASAN_OPTIONS",
             fmt::format("log_path={}:x=1", (host.scratch / "reports/a").native()).c_str(), 1);
    return confine_process(host.audit, Leeway::sanitizers).has_value();
  };
  CHECK(outcome_of(confine, [&] { return makes(host.scratch / "reports/a.1"); }) == "done");
  host.check_refused(confine, {{"make a pair of datagram sockets", makes_datagram_pair}});
  if (landlock_version() == 0) return;
  host.check_refused(confine, {{"read a secret", [&] { return opens(host.secret, O_RDONLY); }}});
}

}  // namespace
}  // namespace postern
