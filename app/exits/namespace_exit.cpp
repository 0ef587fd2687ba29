#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "app/exits/exit_types.hpp"
#include "sandbox-glue/network/foreign_namespace.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {
namespace {

class ContainerKeeper : public ExitKeeper {
 public:
  explicit ContainerKeeper(UniqueFd process) : process_(std::move(process)) {}

  int descriptor() const override { return process_.get(); }

  bool has_exited() const {
    pollfd state{.fd = process_.get(), .events = POLLIN};
    return ::poll(&state, 1, 0) > 0;
  }

  Task<> sandbox_gone() override {
    while (!has_exited()) co_await watch_.readable();
  }

 private:
  UniqueFd process_;
  Watch watch_{process_.get()};
};

class MadeNamespaceKeeper : public ExitKeeper {
 public:
  MadeNamespaceKeeper(std::string path, UniqueFd made)
      : path_(std::move(path)), made_(std::move(made)) {}

  int descriptor() const override { return made_.get(); }

  void dismantle() override {
    struct stat there{};
    struct stat ours{};
    if (::stat(path_.c_str(), &there) == 0 && ::fstat(made_.get(), &ours) == 0 &&
        there.st_dev == ours.st_dev && there.st_ino == ours.st_ino) {
      remove_named_namespace(path_);
    }
  }

 private:
  std::string path_;
  UniqueFd made_;
};

Task<Result<OpenedExit>> capture_as_exit(ExitPlan plan, int network_namespace) {
  ForeignCaptureRequest request{.network_namespace = network_namespace,
                                .tap = plan.tap.value_or(""),
                                .expected_identity = plan.namespace_id.value_or("")};
  if (plan.tap_address) request.tap_address = *TapAddress::parse(*plan.tap_address);
  auto capture = co_await capture_foreign_namespace(std::move(request));
  if (!capture) co_return pass(capture);

  plan.namespace_id = capture->identity;
  OpenedExit opened{.plan = std::move(plan)};
  TapCapture& exits = capture->exits;
  opened.sockets.push_back({{ExitKind::capture}, std::move(exits.sockets.tcp)});
  opened.sockets.push_back({{ExitKind::dns_udp}, std::move(exits.sockets.dns_udp)});
  opened.sockets.push_back({{ExitKind::dns_tcp}, std::move(exits.sockets.dns_tcp)});
  opened.sockets.push_back({{ExitKind::proxy}, std::move(capture->proxy)});
  if (exits.gateway) {
    const auto lease = DhcpLease::beside(exits.gateway->address.v4(), exits.gateway->prefix);
    opened.sockets.push_back({{.kind = ExitKind::dhcp, .lease = lease}, std::move(exits.dhcp)});
    opened.details["guest_address"] = IpAddress::from_v4(lease.guest).to_string();
  }
  if (opened.plan.tap) {
    opened.details["tap"] = *opened.plan.tap;
  } else {
    opened.proxy_url = sandbox_proxy_url;
  }
  co_return std::move(opened);
}

}  // namespace

std::unique_ptr<ExitKeeper> adopt_namespace(const ExitPlan& plan, UniqueFd kept) {
  if (plan.pid) return std::make_unique<ContainerKeeper>(std::move(kept));
  return std::make_unique<MadeNamespaceKeeper>(plan.path.value_or(""), std::move(kept));
}

Result<> check_pid_exit(const ExitPlan& plan) {
  if (plan.pid.value_or(0) > 0) return {};
  return fail("an exit of type pid needs the `pid` of a running process");
}

Task<Result<OpenedExit>> open_pid_exit(ExitPlan plan, ExitOpening /*opening*/) {
  const int pid = plan.pid.value_or(0);
  UniqueFd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process) co_return fail_errno("cannot find the process {}", pid);
  auto keeper = std::make_unique<ContainerKeeper>(std::move(process));
  auto network = open_network_namespace(fmt::format("/proc/{}/ns/net", pid));
  if (!network) co_return pass(network);
  // Or the number may have passed to another process in between.
  if (keeper->has_exited()) co_return fail("the process {} has ended", pid);

  auto opened = co_await capture_as_exit(std::move(plan), network->get());
  if (!opened) co_return pass(opened);
  opened->details["container_pid"] = std::to_string(pid);
  opened->keeper = std::move(keeper);
  co_return std::move(opened);
}

Result<> check_netns_exit(const ExitPlan& plan) {
  if (!plan.path || !plan.path->starts_with('/') || plan.path->contains('\0')) {
    return fail("an exit of type netns needs an absolute `path`");
  }
  if (!plan.tap) {
    if (plan.tap_address) return fail("a tap's address needs a tap; add --tap IFACE");
    return {};
  }
  if (plan.tap_address) {
    if (auto address = TapAddress::parse(*plan.tap_address); !address) return pass(address);
  }
  return check_tap_name(*plan.tap);
}

Task<Result<OpenedExit>> open_netns_exit(ExitPlan plan, ExitOpening /*opening*/) {
  const std::string path = plan.path.value_or("");
  auto network = open_network_namespace(path);
  if (!network) co_return pass(network);
  auto opened = co_await capture_as_exit(std::move(plan), network->get());
  if (!opened) co_return pass(opened);
  opened->details["netns"] = path;
  if (opened->plan.namespace_made.value_or(false)) {
    opened->keeper = std::make_unique<MadeNamespaceKeeper>(path, std::move(*network));
  }
  co_return std::move(opened);
}

}  // namespace postern
