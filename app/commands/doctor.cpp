#include "app/commands/commands.hpp"
#include "app/state/state_directory.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/process/confinement.hpp"
#include "sandbox-glue/git/views.hpp"
#include "sandbox-glue/launch/sandbox.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

struct Finding {
  std::string check;
  std::string status;
  std::string detail;
};
BOOST_DESCRIBE_STRUCT(Finding, (), (check, status, detail))

class Examination {
 public:
  void passed(std::string check, std::string detail) {
    findings_.push_back({std::move(check), "ok", std::move(detail)});
  }
  void warned(std::string check, std::string detail) {
    findings_.push_back({std::move(check), "warning", std::move(detail)});
  }
  void failed(std::string check, const Error& error) {
    findings_.push_back({std::move(check), "failed", error.message});
    healthy_ = false;
  }

  int print(bool as_json) const {
    std::string text;
    for (const auto& [check, status, detail] : findings_) {
      auto heading = fmt::format("{:9}{}", status, check);
      for (const auto line : split(detail, '\n')) {
        text += fmt::format("{:21}{}\n", std::exchange(heading, {}), line);
      }
    }
    const int printed = as_json ? print_json(to_json(findings_)) : print_output(text);
    return healthy_ ? printed : exit_failure;
  }

 private:
  std::vector<Finding> findings_;
  bool healthy_ = true;
};

// Goes as far as `run` does, short of starting a command.
Task<Result<>> try_sandbox(const std::filesystem::path& bubblewrap, const SandboxNetwork& network) {
  SandboxPlan plan{
      .bubblewrap = bubblewrap,
      .mounts = {"--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run"},
      .command = {"true"},
      .streams = {sandbox_pty, sandbox_pty, sandbox_pty}};
  auto sandbox = co_await Sandbox::create(plan, network);
  if (!sandbox) co_return pass(sandbox);
  (*sandbox)->kill();
  co_await (*sandbox)->wait();
  co_return {};
}

void examine_git_view(Examination& examination, const SandboxNetwork& network) {
  auto stage = view::Stage::make(network.user_namespace.get());
  if (const auto made = stage ? view::GitViews::probe(*stage) : pass(stage); made) {
    examination.passed("git", "FUSE works, so commits reach the host as they are made");
  } else {
    examination.warned("git", fmt::format("{}, so commits reach the host when the run ends.\n"
                                          "In a container, try: --device /dev/fuse",
                                          made.error().message));
  }
}

void examine_sandbox(Examination& examination, const Environment& host) {
  std::error_code ignored;
  const auto bubblewrap =
      find_bubblewrap(value_of(host, "PATH"), std::filesystem::current_path(ignored));
  if (bubblewrap) {
    examination.passed("bubblewrap", bubblewrap->native());
  } else {
    examination.failed("bubblewrap", bubblewrap.error());
  }

  auto job = start_sandbox_network(true);
  const auto network = job ? finish_sandbox_network(**job) : pass(job);
  if (!network) return examination.failed("namespaces", network.error());
  examination.passed("namespaces", "user and network namespaces can be made");
  if (network->capture) {
    examination.passed("capture", "nftables redirects connections");
  } else {
    examination.warned("capture",
                       fmt::format("nftables is unavailable ({}), so `run` uses proxy variables.\n"
                                   "Try: sudo modprobe -a nf_tables nft_chain_nat nft_nat",
                                   network->capture_failure));
  }
  examine_git_view(examination, *network);
  if (!bubblewrap) return;
  Loop loop;
  if (const auto made = loop.run(try_sandbox(*bubblewrap, *network)); made) {
    examination.passed("sandbox", "mounts, seccomp and a pty work");
  } else {
    examination.failed("sandbox", made.error());
  }
}

void examine_landlock(Examination& examination) {
  if (const int version = landlock_version(); version > 0) {
    examination.passed("landlock", fmt::format("version {} confines the proxy", version));
  } else {
    examination.warned("landlock",
                       "this kernel has none, so only seccomp confines the proxy.\n"
                       "It needs Linux 5.13, with `landlock` in the boot parameter `lsm=`.");
  }
}

void examine_files(Examination& examination, const Environment& host, const CommonOptions& common) {
  if (const auto roots = system_roots_file(host)) {
    examination.passed("roots", roots->native());
  } else {
    examination.warned("roots",
                       "there are no CA certificates to verify public origins with.\n"
                       "Install the package ca-certificates, or set SSL_CERT_FILE.");
  }

  auto path = common.state_directory();
  if (const auto state = path ? StateDirectory::open(*path) : pass(path); !state) {
    examination.failed("state", state.error());
  } else if (::access(path->c_str(), W_OK) != 0) {
    examination.failed("state", fail_errno("cannot write to {}", path->native()).error());
  } else {
    examination.passed("state", path->native());
  }

  if (const auto config = load_config(common.config); !config) {
    examination.failed("config", config.error());
  } else if (!config->warnings.empty()) {
    examination.warned("config", join(config->warnings, "\n"));
  } else {
    examination.passed("config", config->path.value_or("none, so the defaults apply").native());
  }
}

}  // namespace

void add_doctor_command(Command& parent, CommonOptions& common) {
  const auto as_json = std::make_shared<bool>(false);
  Command command = parent.subcommand("doctor", "Check this machine, and say how to mend it");
  command.flag("--json", *as_json, "Print JSON");
  command.action([as_json, &common] {
    const auto host = process_environment();
    Examination examination;
    examine_sandbox(examination, host);
    examine_landlock(examination);
    examine_files(examination, host, common);
    return examination.print(*as_json);
  });
}

}  // namespace postern
