#include "app/run/sandboxed_run.hpp"

#include <algorithm>

#include "app/output/output.hpp"
#include "app/run/agent_setup.hpp"
#include "app/run/closing_list.hpp"
#include "app/run/live/live_run.hpp"
#include "app/run/live/port_hints.hpp"
#include "app/run/program_finder.hpp"
#include "app/run/project_state.hpp"
#include "app/run/resume_hint.hpp"
#include "app/run/terminal_approver.hpp"
#include "app/run/uncaptured_names.hpp"
#include "app/state/run_scope.hpp"
#include "app/supervisor/supervisor.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/database.hpp"
#include "sandbox-glue/launch/job_control.hpp"
#include "sandbox-glue/secrets/binding.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "sandbox-glue/view/view.hpp"

namespace postern {
namespace {

std::string run_session_name(const std::string& program) {
  constexpr std::size_t longest_stem = 24;
  std::string stem = std::filesystem::path(program).filename();
  std::erase_if(stem, [](char c) { return !is_alnum(c); });
  return fmt::format("{}-{}", stem.empty() ? "run" : stem.substr(0, longest_stem), random_id(4));
}

class SandboxedRun {
 public:
  explicit SandboxedRun(RunRequest request) : request_(std::move(request)) {}

  Task<Result<int>> run() {
    if (auto begun = begin(); !begun) co_return pass(begun);
    auto started =
        co_await Supervisor::start(request_.config, request_.state_directory, ProcessMode::run);
    if (!started) co_return pass(started);
    supervisor_ = std::move(*started);
    auto status = co_await run_in_session();
    co_await supervisor_->stop();
    co_return status;
  }

 private:
  // The network is made while the proxy and the broker start.
  Result<> begin() {
    std::error_code error;
    directory_ = std::filesystem::current_path(error);
    if (error) return fail("cannot find the working directory: {}", error.message());
    auto bubblewrap = find_bubblewrap(value_of(host_, "PATH"), directory_);
    if (!bubblewrap) return pass(bubblewrap);
    bubblewrap_ = std::move(*bubblewrap);
    auto job = start_sandbox_network(request_.capture);
    if (!job) return pass(job);
    network_job_ = std::move(*job);
    auto home = open_project_state(request_, directory_);
    if (!home) return pass(home);
    home_ = std::move(*home);
    auto secrets =
        view::ProjectSecrets::open(request_.state_directory, directory_,
                                   request_.config.sandbox.reveal, value_of(host_, "HOME"));
    if (!secrets) return pass(secrets);
    secrets_ = std::make_unique<view::ProjectSecrets>(std::move(*secrets));
    return {};
  }

  Task<Result<int>> run_in_session() {
    auto network = finish_sandbox_network(*network_job_);
    if (!network) co_return pass(network);
    network_ = std::move(*network);
    if (request_.capture && !network_.capture) {
      warn(fmt::format(
          "nftables is unavailable ({}), so only programs that obey the proxy variables can go "
          "out; there is still no other way. --no-capture chooses this without the warning",
          network_.capture_failure));
    }
    SessionRequest wanted = session_request();
    auto listening = ports_.prepare(request_.config.sandbox.ports, wanted);
    if (!listening) co_return pass(listening);
    auto session = co_await supervisor_->sessions().opening.open(std::move(wanted));
    if (!session) co_return pass(session);
    session_ = std::move(*session);
    RunSession& changed = changed_session_.emplace(supervisor_->sessions(), session_.id, name_);
    live_.emplace(request_, *supervisor_, changed, ports_);
    hints_.emplace(network_, ports_, changed);
    listening = co_await ports_.start(changed);
    if (!listening) co_return pass(listening);
    auto signing_key = co_await find_signing_key();
    if (!signing_key) co_return fail("`sign`: {}", signing_key.error().message);
    signing_key_ = std::move(*signing_key);

    job_control_.emplace();
    auto view = view::View::prepare(view_request());
    if (!view) co_return pass(view);
    view_ = std::move(*view);
    auto status = co_await run_in_view();
    const auto undone = view_->finish();
    const auto budget = token_budget();
    const auto summary = co_await supervisor_->sessions().ending.end(session_.id);

    std::string text = exposures_;
    for (const auto& line : undone) text += fmt::format("postern: warning: {}\n", line);
    if (summary) {
      text += closing_spending(summary->usage.tokens, budget);
      text += closing_writes(summary->written);
      text += closing_list(without_unreported(*summary, request_.config.sandbox.unreported));
    }
    text += hints_->closing_lines();
    if (!request_.fresh) text += resume_hint(request_.own_words, request_.command, last_output_);
    if (!text.empty() && ::isatty(STDERR_FILENO) != 0) text.insert(0, make_text_legible);
    std::ignore = write_all(STDERR_FILENO, text);
    co_return status;
  }

  // Empty if nothing is to be signed.
  Task<Result<std::string>> find_signing_key() {
    const std::string& name = request_.config.sandbox.sign;
    if (name.empty()) co_return "";
    if (!session_.placeholders.contains(name))
      co_return fail("the credential '{}' is not enabled; add it to `policy.credentials`", name);
    co_return co_await supervisor_->git_signing_key(session_.id);
  }

  // `session update` may have lowered the config's.
  std::optional<std::uint64_t> token_budget() {
    Sessions& sessions = supervisor_->sessions();
    const SupervisedSession* session = sessions.table.find(session_.id);
    if (session == nullptr) return request_.config.policy.budget.tokens;
    return sessions.provisions.terms_of(*session).policy().budget.tokens;
  }

  Task<Result<int>> run_in_view() {
    auto environment = command_environment();
    if (!environment) co_return pass(environment);
    Jobs lending;
    lending.spawn(supervisor_->sessions().workspaces.follow(
        session_.id, *secrets_, join(to_assignments(*environment), "\n")));
    for (const auto& line : view_->setup_summaries()) log_line(line);
    if (const auto replaced = secrets_->summary(); !replaced.empty()) log_line(replaced);
    for (const auto& warning : view_->warnings()) warn(warning);
    auto opened = TerminalRelay::open();
    if (!opened) co_return pass(opened);
    SandboxPlan plan{.bubblewrap = bubblewrap_,
                     .mounts = view_->arguments(),
                     .mount_descriptors = view_->descriptors(),
                     .mount_namespace = view_->mount_namespace(),
                     .command = request_.command,
                     .environment = to_assignments(*environment)};
    if (*opened) plan.streams = (*opened)->streams();
    const auto sandbox = co_await Sandbox::create(plan, network_);
    if (!sandbox) co_return std::unexpected(sandbox.error());
    if (view_->has_mounted_files()) (*sandbox)->order(InitOrder::replace_mounted_files);
    offer_programs(supervisor_->proxy(), session_.id,
                   {std::move(network_.diagnostics), (*sandbox)->take_proc_directory()});
    const auto relay = std::move(*opened);
    co_return co_await attend(**sandbox, relay.get(), std::move(plan.environment));
  }

  Task<Result<int>> attend(Sandbox& sandbox, TerminalRelay* relay,
                           std::vector<std::string> environment) {
    std::optional<TerminalApprover> approver;
    if (relay != nullptr) {
      relay->attach(sandbox);
      approver.emplace(QuestionDesk::at(supervisor_->questions(), relay->changed()), *relay);
    }
    Jobs jobs;
    jobs.spawn(freeze_on_exposure());
    jobs.spawn(kill_on_failure(sandbox));
    Jobs changes;
    changes.spawn(live_->serve({sandbox, *view_, view_request(), std::move(environment)}));
    changes.spawn(hints_->follow(relay));
    co_await next_turn();
    sandbox.order(InitOrder::start);
    const int status = co_await job_control_->attend(sandbox, relay);
    changes.cancel();
    if (relay != nullptr) {
      co_await unless(approver->finish(), job_control_->interrupted());
      approver.reset();
      co_await unless(relay->finish(), job_control_->interrupted());
      last_output_ = relay->last_output();
    }
    if (!failure_) failure_ = view_->breach();
    if (failure_) co_return fail("{}, so the sandbox was ended", failure_->message);
    co_return status;
  }

  Task<> freeze_on_exposure() {
    while (true) {
      const std::string file = co_await view_->next_exposure();
      const std::vector ids{session_.id};
      auto frozen = co_await supervisor_->sessions().freezer.set_frozen(ids, true, "exposure");
      exposures_ += fmt::format(
          "postern: warning: {} may have been read inside; replace its secrets\n", file);
      warn(fmt::format(
          "{} was saved outside and read before it could be covered, perhaps by the sandbox. {}",
          file,
          frozen ? "Nothing leaves until `postern session thaw " + name_ + "`"
                 : frozen.error().message));
    }
  }

  Task<> kill_on_failure(Sandbox& sandbox) {
    failure_ = co_await race(supervisor_->failure(), view_->attend());
    sandbox.kill();
  }

  SessionRequest session_request() {
    const std::string& program = request_.command.front();
    const std::string user = value_of(host_, "USER");
    const auto& config_file = request_.config.path;
    SessionRequest session{
        .name = name_,
        .details = {{"user", user.empty() ? std::to_string(::getuid()) : printable(user)},
                    {"uid", std::to_string(::getuid())},
                    {"directory", printable(directory_.native())},
                    {"program", printable(program)}},
        .proxy_url = std::string(sandbox_proxy_url),
        .approval_scope = run_scope(secrets_->sharing().project, config_file)};
    if (const auto& file = request_.config.project_file) {
      session.details["project_file"] = printable(file->native(), 4096);
    }
    const auto add = [&session](ExitKind kind, UniqueFd& socket) {
      session.exits.push_back({.settings = {kind}, .socket = std::move(socket)});
    };
    add(ExitKind::proxy, network_.proxy);
    if (network_.capture) {
      add(ExitKind::capture, network_.capture->tcp);
      add(ExitKind::dns_udp, network_.capture->dns_udp);
      add(ExitKind::dns_tcp, network_.capture->dns_tcp);
    }
    return session;
  }

  view::ViewRequest view_request() const {
    const Config& config = request_.config;
    view::ViewRequest view{
        .working_directory = directory_,
        .host_environment = host_,
        .state_directory = request_.state_directory,
        .sharing = secrets_->sharing(),
        .private_home = home_,
        .review = request_.review,
        .read = config.sandbox.read,
        .write = config.sandbox.write,
        .devices = config.sandbox.devices,
        .hide = config.sandbox.hide,
        .config_file = config.path,
        .config_directory = config_directory(),
        .secret_files = config.secret_files,
        .trusted_files = config.trusted_files,
        .trusted_if_present = config.trusted_if_present,
        .audit_directory = config.audit_directory,
        .ca_pem = supervisor_->ca_certificate_pem(),
        .known_hosts = supervisor_->known_hosts(session_.id),
        .signing_key = signing_key_,
        .resolver_address = std::string(network_.capture ? sandbox_resolver_address : ""),
        .more_hosts = network_.capture ? "" : UncapturedNames(config).hosts_lines(),
        .cover_secrets = std::bind_front(&view::ProjectSecrets::cover, secrets_.get()),
        .reveal = request_.config.sandbox.reveal,
        .user_namespace = network_.user_namespace.get(),
        .first_descriptor = init_descriptor_count};
    for (const auto& [name, placeholder] : session_.placeholders) {
      if (const auto& file = config.credentials.at(name).file) {
        view.placeholder_files.push_back(
            {file->path, replace_all(file->text_template, "{}", placeholder)});
      }
    }
    for (const auto& file : config.sandbox.files) {
      const std::string path = "~/" + file.name;
      const auto& given = view.placeholder_files;
      if (std::ranges::find(given, path, &view::SandboxFile::path) == given.end()) {
        view.placeholder_files.push_back({path, file.content});
      }
    }
    view.setups = {config.sandbox.setups, surroundings_of(config, request_.state_directory),
                   secrets_.get()};
    return view;
  }

  bool wants_libpq_trust() const {
    PolicySettings policy = request_.config.policy;
    std::ranges::move(request_.config.sandbox.ports.rules(), std::back_inserter(policy.allow));
    const auto enabled = enabled_scopes(request_.config, policy);
    return !could_tunnel_to_postgres(policy, enabled) &&
           (names_postgres(policy, enabled) || view::has_verifying_login(*secrets_));
  }

  Result<Environment> command_environment() const {
    const Config& config = request_.config;
    EnvironmentRequest wanted{.host = host_,
                              .of_presets = config.sandbox.preset_env,
                              .passed = config.sandbox.env,
                              .secret_variables = config.secret_variables,
                              .provided = view_->environment()};
    if (!network_.capture) {
      auto variables = proxy_variables(sandbox_proxy_url);
      if (!variables) return pass(variables);
      UncapturedNames(config).add_to_no_proxy(*variables);
      wanted.provided.merge(*variables);
    }
    wanted.provided[session_variable] = name_;
    if (wants_libpq_trust()) add_libpq_trust(wanted.provided);
    for (const auto& [name, placeholder] : session_.placeholders) {
      for (const auto& variable : config.credentials.at(name).env) {
        wanted.placeholders[variable] = placeholder;
      }
    }
    return sandbox_environment(wanted);
  }

  RunRequest request_;
  std::string name_ =
      request_.name.empty() ? run_session_name(request_.command.front()) : request_.name;
  Environment host_ = process_environment();
  std::filesystem::path directory_;
  std::optional<std::filesystem::path> home_;
  std::filesystem::path bubblewrap_;
  std::unique_ptr<NamespaceJob> network_job_;
  SandboxNetwork network_;
  RunPorts ports_{network_};
  std::unique_ptr<Supervisor> supervisor_;
  OpenedSession session_;
  std::optional<RunSession> changed_session_;
  std::optional<LiveRun> live_;
  std::optional<PortHints> hints_;
  std::string signing_key_;
  std::optional<JobControl> job_control_;
  std::unique_ptr<view::ProjectSecrets> secrets_;
  std::unique_ptr<view::View> view_;
  std::optional<Error> failure_;
  std::string last_output_;
  std::string exposures_;  // said again at the end, since a full screen may have hidden them
};

}  // namespace

Result<int> run_sandboxed(RunRequest request) {
  Loop loop;
  SandboxedRun run(std::move(request));
  return loop.run(run.run());
}

}  // namespace postern
