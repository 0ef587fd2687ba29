#include "sandbox-glue/network/foreign_namespace.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/network/interfaces.hpp"
#include "sandbox-glue/network/namespace_job.hpp"

namespace postern {
namespace {

constexpr const char* own_network_namespace = "/proc/self/ns/net";
constexpr std::chrono::seconds namespace_job_time{30};

Task<> namespace_job_answered(int fd) {
  Watch watch(fd);
  pollfd state{.fd = fd, .events = POLLIN};
  while (::poll(&state, 1, 0) <= 0) co_await watch.readable();
}

// The owner of a user namespace can stop a process that enters it, so the wait has a limit.
Task<Result<NamespaceJob::Outcome>> run_namespace_job(NamespaceJob::Work work) {
  auto job = NamespaceJob::start(work);
  if (!job) co_return pass(job);
  const bool ended = co_await within(namespace_job_time, namespace_job_answered((*job)->fd()));
  if (!ended) co_return fail("setting up the namespace took too long");
  co_return (*job)->outcome();
}

// An ordinary user has power over a rootless container's network only from its user namespace.
Result<> enter_network_namespace(int network) {
  if (::setns(network, CLONE_NEWNET) == 0) return {};
  const UniqueFd owner(::ioctl(network, NS_GET_USERNS));
  if (owner && ::setns(owner.get(), CLONE_NEWUSER) == 0 && ::setns(network, CLONE_NEWNET) == 0) {
    return {};
  }
  return fail(
      "cannot enter that network namespace: run the daemon as root, or as the user who owns the "
      "rootless container");
}

// Inode numbers are used again. The cookie, which came with Linux 5.14, is not.
std::string identity_of_own_namespace() {
  constexpr int so_netns_cookie = 71;
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::uint64_t number = 0;
  socklen_t length = sizeof number;
  struct stat status{};
  if (::getsockopt(socket.get(), SOL_SOCKET, so_netns_cookie, &number, &length) != 0 &&
      ::stat(own_network_namespace, &status) == 0) {
    number = status.st_ino;
  }
  const auto boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return fmt::format("{}/{}", trim(boot), number);
}

// Every session takes this port first, so no second one gets as far as changing the rules.
Result<UniqueFd> hold_proxy_port() {
  auto socket = listen_tcp({IpAddress::from_v4(INADDR_LOOPBACK), sandbox_proxy_port});
  if (socket) return socket;
  return fail("{}; does another session have that namespace?", socket.error().message);
}

Result<TapCapture> capture_namespace(NetlinkSocket& netfilter, const ForeignCaptureRequest& request,
                                     const std::vector<NetworkInterface>& interfaces) {
  if (request.tap.empty()) {
    auto sockets = capture_own_traffic(netfilter);
    if (!sockets) return pass(sockets);
    return TapCapture{std::move(*sockets)};
  }
  if (std::ranges::count(interfaces, request.tap, &NetworkInterface::name) == 0) {
    if (auto made = make_tap(request.tap); !made) return pass(made);
  }
  return capture_tap_traffic(netfilter, request.tap, request.tap_address);
}

Error capture_from_within(const ForeignCaptureRequest& request,
                          const NamespaceJob::Finish& finish) {
  if (auto entered = enter_network_namespace(request.network_namespace); !entered) {
    return entered.error();
  }
  NamespaceJob::Outcome outcome{.note = identity_of_own_namespace()};
  if (!request.expected_identity.empty() && request.expected_identity != outcome.note) {
    return {"its network namespace is gone, and another has taken its place"};
  }
  const auto interfaces = list_interfaces();
  if (!interfaces) return interfaces.error();
  if (auto sealed = check_no_other_way_out(*interfaces, request.tap); !sealed) {
    return sealed.error();
  }
  if (auto up = bring_loopback_up(); !up) return up.error();
  auto proxy = hold_proxy_port();
  if (!proxy) return proxy.error();

  auto netfilter = NetlinkSocket::open(NETLINK_NETFILTER);
  if (!netfilter) return netfilter.error();
  auto exits = capture_namespace(*netfilter, request, *interfaces);
  if (!exits) return exits.error();
  CaptureSockets& sockets = exits->sockets;
  for (UniqueFd* socket : {&sockets.tcp, &sockets.dns_udp, &sockets.dns_tcp, &*proxy}) {
    outcome.descriptors.push_back(std::move(*socket));
  }
  if (exits->gateway) {
    outcome.note += " " + exits->gateway->to_string();
    outcome.descriptors.push_back(std::move(exits->dhcp));
  }
  finish(outcome);
  return {};
}

// `ip netns add` later mounts the directory over itself unless it is a mount point, which would
// leave our mounts beneath, where they can't be removed.
void share_namespace_directory(const std::filesystem::path& directory) {
  if (directory != "/run/netns" && directory != "/var/run/netns") return;
  const auto share = [&] {
    return ::mount("", directory.c_str(), nullptr, MS_SHARED | MS_REC, nullptr) == 0;
  };
  if (!share() &&
      ::mount(directory.c_str(), directory.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0) {
    share();
  }
}

std::string path_of_open_file(const UniqueFd& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

ino_t inode_of_open_file(const UniqueFd& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 ? status.st_ino : 0;
}

// With no cookie, the next namespace is likely to get the same identity, and must not be removed
// for that. An inode is as old as the first descriptor or mount, if there has been one ever since.
std::string mark_of_namespace(std::string_view identity, const UniqueFd& network) {
  struct stat status{};
  ::fstat(network.get(), &status);
  return fmt::format("{}/{}.{:09}", identity, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

// It holds the namespace's mark from the moment that it has a name, which shows whose it is
// while nothing is mounted on it.
Result<> make_namespace_mount_point(const std::filesystem::path& path, std::string_view mark) {
  UniqueFd file(::open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0400));
  const bool is_nameless = file || errno != EOPNOTSUPP;
  if (!is_nameless) file.reset(::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0400));
  if (!file || !write_all(file.get(), mark) ||
      (is_nameless && ::linkat(AT_FDCWD, path_of_open_file(file).c_str(), AT_FDCWD, path.c_str(),
                               AT_SYMLINK_FOLLOW) != 0)) {
    return fail_errno("cannot make {}", path.native());
  }
  return {};
}

// Of a namespace or its bare mount point. Anything else has none.
Task<Result<std::string>> mark_at(std::filesystem::path path) {
  constexpr std::size_t mark_bytes = 128;
  std::error_code ignored;
  if (!is_regular_file(symlink_status(path, ignored))) co_return "";
  const auto network = open_network_namespace(path);
  if (!network) co_return read_file(path, mark_bytes).value_or("");
  NamespaceJob::Work work = [&network](const NamespaceJob::Finish& finish) {
    const auto entered = enter_network_namespace(network->get());
    if (entered) finish({.note = identity_of_own_namespace()});
    return entered.error();
  };
  auto outcome = co_await run_namespace_job(std::move(work));
  if (!outcome) co_return pass(outcome);
  // While it is open, no other can have its inode number.
  if (inode_at(path) != inode_of_open_file(*network)) co_return "";
  co_return mark_of_namespace(outcome->note, *network);
}

}  // namespace

Task<Result<NewNamespace>> make_network_namespace() {
  NamespaceJob::Work work = [](const NamespaceJob::Finish& finish) {
    if (::unshare(CLONE_NEWNET) != 0) return fail_errno("a network namespace takes root").error();
    NamespaceJob::Outcome outcome{.note = identity_of_own_namespace()};
    if (outcome.descriptors.emplace_back(::open(own_network_namespace, O_RDONLY | O_CLOEXEC))) {
      finish(outcome);
    }
    return fail_errno("cannot open {}", own_network_namespace).error();
  };
  auto outcome = co_await run_namespace_job(std::move(work));
  if (!outcome) co_return pass(outcome);
  if (outcome->descriptors.empty()) co_return fail("too many open files; raise `ulimit -n`");
  NewNamespace made{std::move(outcome->descriptors.front()), std::move(outcome->note)};
  made.mark = mark_of_namespace(made.identity, made.network);
  co_return std::move(made);
}

Result<> name_network_namespace(const NewNamespace& made, const std::filesystem::path& path) {
  ::mkdir(path.parent_path().c_str(), 0755);
  share_namespace_directory(path.parent_path());
  if (auto point = make_namespace_mount_point(path, made.mark); !point) return point;
  const auto source = path_of_open_file(made.network);
  if (::mount(source.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0) return {};
  return fail_errno("cannot mount the network namespace {}, which takes root", path.native());
}

Task<Result<>> remove_namespace_if_same(std::filesystem::path path, std::string mark) {
  auto found = co_await mark_at(path);
  if (!found) co_return pass(found);
  if (found->empty() || *found != mark) co_return {};
  remove_named_namespace(path);
  if (!is_missing(path)) co_return fail("that takes root");
  co_return {};
}

void remove_named_namespace(const std::filesystem::path& path) {
  ::umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  ::unlink(path.c_str());
}

Result<UniqueFd> open_network_namespace(const std::filesystem::path& path) {
  // Opening a device or a pipe could do something, or wait.
  struct statfs system{};
  if (::statfs(path.c_str(), &system) != 0) return fail_errno("cannot open {}", path.native());
  if (system.f_type != NSFS_MAGIC) return fail("{} is not a network namespace", path.native());
  UniqueFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return fail_errno("cannot open {}", path.native());
  if (::ioctl(file.get(), NS_GET_NSTYPE) != CLONE_NEWNET) {
    return fail("{} is not a network namespace", path.native());
  }
  struct stat theirs{};
  struct stat ours{};
  if (::fstat(file.get(), &theirs) != 0 || ::stat(own_network_namespace, &ours) != 0) {
    return fail_errno("cannot compare {} with the daemon's own namespace", path.native());
  }
  if (theirs.st_ino == ours.st_ino) {
    return fail("{} is the daemon's own network namespace; the sandbox needs one to itself",
                path.native());
  }
  return file;
}

Task<Result<ForeignCapture>> capture_foreign_namespace(ForeignCaptureRequest request) {
  NamespaceJob::Work work = [&request](const NamespaceJob::Finish& finish) {
    return capture_from_within(request, finish);
  };
  auto outcome = co_await run_namespace_job(std::move(work));
  if (!outcome) co_return pass(outcome);
  auto& fds = outcome->descriptors;
  // The identity, and the gateway if there is a socket for DHCP.
  const auto words = split(outcome->note, ' ');
  if (fds.size() != 3 + words.size()) co_return fail("too many open files; raise `ulimit -n`");
  ForeignCapture capture{std::string(words.front()),
                         {{std::move(fds[0]), std::move(fds[1]), std::move(fds[2])}},
                         std::move(fds[3])};
  if (const auto gateway = TapAddress::parse(words.back()); gateway && words.size() == 2) {
    capture.exits.gateway = *gateway;
    capture.exits.dhcp = std::move(fds[4]);
  }
  co_return std::move(capture);
}

}  // namespace postern
