#include "proxy/flow/ssh/command.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/flow/memory.hpp"
#include "proxy/flow/ssh/lfs_grant.hpp"
#include "proxy/flow/ssh/login.hpp"
#include "proxy/flow/ssh/origin.hpp"
#include "proxy/flow/ssh/push.hpp"
#include "proxy/io/wall_timer.hpp"
#include "proxy/ipc/known_hosts_messages.hpp"
#include "proxy/ipc/ssh_messages.hpp"
#include "proxy/policy/ssh_attempt.hpp"

namespace postern {
namespace {

using enum GitCommand::Service;

Verdict<GitCommand> read_ssh_request(const Session& session, const SshRequest& request) {
  if (request.kind != SshRequest::Kind::command) {
    return refuse(Reason::not_allowed, "only git's own commands go over SSH, and this is a {}",
                  request.kind == SshRequest::Kind::shell ? "shell" : "subsystem, such as sftp");
  }
  // First, so that no record repeats a secret.
  if (const auto watch = session.workspace().watch()) {
    if (auto clean = watch->check(request.command); !clean) return pass(clean);
  }
  return GitCommand::parse(request.command);
}

class CommandWay {
 public:
  CommandWay(Connection& connection, const Destination& destination, SshChannel& client,
             GitCommand command, std::string git_protocol)
      : connection_(connection),
        session_(connection.session()),
        destination_(destination),
        client_(client),
        command_(std::move(command)),
        git_protocol_(std::move(git_protocol)),
        flow_(connection.begin_request(first_ssh_attempt(destination, command_))) {}

  // However the phases end, the client hears of it here, and the flows' end logs it.
  Task<> run() {
    const auto carried = co_await race(phases(), interrupted());
    const auto exit_status = started_ ? origin_->channel().exit_status() : std::nullopt;
    if (carried && exit_status) origin_->leave();
    origin_.reset();
    if (!carried) co_return co_await turn_down(carried.error());
    client_.close(exit_status);
    // The flow lasts until the last byte has left, so that a drain waits for it.
    co_await unless(client_.link().stream().flush(), flow_.revoked());
  }

 private:
  // The way of a command. Each phase can refuse, and takes what only the one before can give.
  Task<Verdict<>> phases() {
    if (auto room = connection_.live().holdings->check_memory(); !room) {
      co_return refuse(Reason::limit_exceeded, "{}", room.error().message);
    }
    // Nobody is asked about a command that has no key.
    if (!std::holds_alternative<Refusal>(session_.decide(*flow_.attempt()))) {
      if (auto chosen = choose_credential(); !chosen) co_return chosen;
    }

    auto grant = co_await flow_.decide_or_ask(client_.gone());
    if (!grant) co_return pass(grant);
    if (auto chosen = choose_credential(); !chosen) co_return chosen;

    flow_.announce_upload(command_.to_string().size(), {});
    auto logged = co_await flow_.log(std::move(*grant));
    if (!logged) co_return pass(logged);
    is_open_ = true;
    opened_.notify();

    auto known = co_await find_host_keys();
    if (!known) co_return pass(known);

    auto keys = co_await list_keys();
    if (!keys) co_return pass(keys);

    auto verified = co_await dial(*logged, *known);
    if (!verified) co_return verified;

    auto started = co_await within(limits::ssh_login_time, log_in_and_start(std::move(*keys)));
    if (!started) co_return refuse(Reason::origin_failed, "the login took too long");
    if (!*started) co_return *started;

    co_return co_await race(carry_out(), carry_in());
  }

  Verdict<> choose_credential() {
    credentials_ = session_.credentials();
    const auto found = std::ranges::find_if(*credentials_, [this](const SessionCredential& each) {
      return each.scope.login == Login::ssh && each.standing == CredentialStanding::lent &&
             std::ranges::any_of(each.scope.hosts, [this](const Rule& rule) {
               return allows(rule, *flow_.attempt());
             });
    });
    if (found == credentials_->end()) {
      return refuse(
          Reason::credential_unavailable,
          "this session has no SSH key for {0}; outside the sandbox, add a credential such "
          "as {{hosts: [\"{0}\"], source: {{type: ssh_agent}}}}, and name it under "
          "`policy.credentials`",
          destination_.to_string());
    }
    scope_ = &found->scope;
    flow_.notes().credentials = {scope_->name};
    return {};
  }

  std::string user() const { return scope_->user.value_or("git"); }

  Task<Verdict<KnownHostKeys>> find_host_keys() {
    const FindHostKeys request{session_.id(), scope_->name, destination_.host, destination_.port};
    auto pending = session_.supervisor().call(request);
    auto known = co_await pending;
    if (!known) co_return refuse(Reason::host_key_failed, "{}", known.error().message);
    if (auto usable = check_host_is_known(*known, destination_); !usable) co_return pass(usable);
    co_return std::move(*known);
  }

  Task<Verdict<std::vector<std::string>>> list_keys() {
    const ListSshKeys request{session_.id(), scope_->name};
    auto pending = connection_.live().broker.call(request);
    auto listed = co_await pending;
    if (!listed) co_return credential_unavailable(scope_->name, listed.error().message);
    co_return std::move(listed->keys);
  }

  Task<Verdict<>> dial(const LoggedGrant& grant, const KnownHostKeys& known) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reload replaces the session's
    const auto dialer = session_.dialer();
    auto dialled = co_await dialer->dial(grant);
    if (!dialled) co_return pass(dialled);
    const std::string name = user();
    auto verified = co_await within(limits::handshake_time,
                                    SshOrigin::verify(std::move(dialled->stream), known, name));
    if (!verified)
      co_return refuse(Reason::origin_failed, "SSH's handshake with the origin took too long");
    if (!*verified) co_return pass(*verified);
    origin_ = std::move(**verified);
    co_return flow_.reached(dialled->peer);
  }

  Task<Verdict<>> log_in_and_start(std::vector<std::string> keys) {
    const LoginSigner signer = [this](LoginToSign login) { return sign(std::move(login)); };
    auto accepted = co_await log_in_by_key(origin_->link(), std::move(keys), signer);
    if (!accepted) co_return pass(accepted);
    if (!*accepted) {
      co_return refuse(Reason::credential_unavailable,
                       "the origin takes no key of the credential {} for the user {}", scope_->name,
                       printable(user()));
    }
    const auto line = command_.to_string();
    if (auto counted = flow_.outcome().traffic.count_out(line.size()); !counted) co_return counted;
    auto started = co_await origin_->run(line, git_protocol_);
    started_ = started.has_value();
    co_return started;
  }

  Task<Verdict<std::string>> sign(LoginToSign login) {
    flow_.outcome().lease = fingerprint_of_ssh_key(login.key);
    const SignSshLogin request{session_.id(),        scope_->name,          describe_hosts(*scope_),
                               std::move(login.key), std::move(login.data), login.flags};
    auto pending = connection_.live().broker.call(request);
    auto made = co_await pending;
    if (!made) co_return credential_unavailable(scope_->name, made.error().message);
    if (made->ttl_ends) {
      flow_.outcome().lease_ends = *made->ttl_ends;
      ttl_timer_.spawn(review_at(*made->ttl_ends));
    }
    co_return std::move(made->signature);
  }

  Task<> review_at(WallTime time) {
    co_await wall_time_reached(time);
    session_.review_flows();
  }

  // It finishes only with a refusal: the origin says when the command is over.
  Task<Verdict<>> carry_out() {
    Buffer piece;
    if (command_.service == receive_pack) {
      auto judged = co_await judge_push();
      if (!judged) co_return judged;
      piece = std::exchange(push_.bytes(), Buffer());
    }
    std::optional<StreamWatch> search;
    if (auto watch = session_.workspace().watch()) search.emplace(std::move(watch));
    Traffic& traffic = (refs_ ? *refs_ : flow_).outcome().traffic;
    for (bool more = command_.service != lfs_authenticate; more;) {
      // Nothing is held back, since either side may be waiting for the other.
      if (search) {
        if (auto clean = search->feed(piece.view()); !clean) co_return pass(clean);
      }
      if (auto counted = traffic.count_out(piece.size()); !counted) co_return counted;
      more = co_await origin_->channel().send(piece.view());
      if (!more || push_.is_whole()) break;
      piece = Buffer();
      piece = co_await client_.receive();
      more = !piece.empty();
    }
    if (!client_.is_gone()) origin_->channel().finish_sending();
    co_await client_.discard_input();
    co_await forever();
    co_return {};
  }

  // The refs are a request of their own, as over HTTPS.
  Task<Verdict<>> judge_push() {
    auto actions = co_await push_.read(client_);
    if (actions && actions->front().verb == Verb::prepare_push) co_return {};
    Content content{Language::git, command_.content().repository};
    if (actions) {
      content.actions = std::move(*actions);
    } else {
      content.fault = std::move(actions.error());
    }
    refs_.reset(new Flow(connection_.begin_request(  // NOLINT(modernize-make-unique): it can't move
        ssh_push_attempt(destination_, command_, std::move(content)))));
    refs_->place_within(flow_);
    refs_->notes().credentials = flow_.notes().credentials;
    if (const auto watch = session_.workspace().watch()) {
      if (auto clean = check_actions_for_leak(*watch, *refs_); !clean) co_return clean;
      if (auto clean = watch->check(push_.bytes().view()); !clean) co_return clean;
    }
    const auto covers = [this](const Rule& rule) { return allows(rule, *refs_->attempt()); };
    if (std::ranges::none_of(scope_->hosts, covers)) {
      co_return refuse(Reason::credential_unavailable, "the credential {} is not for pushes there",
                       scope_->name);
    }
    auto grant = co_await refs_->decide_or_ask(client_.gone());
    if (!grant) co_return pass(grant);
    auto logged = co_await refs_->log(std::move(*grant));
    if (!logged) co_return pass(logged);
    co_return refs_->reached(flow_.outcome().peer.value());
  }

  Task<Verdict<>> carry_in() {
    SshChannel& origin = origin_->channel();
    auto output = command_.service == lfs_authenticate ? pass_lfs_grant() : pass_output();
    auto passed = co_await both(std::move(output), pass_errors());
    if (!passed) co_return passed;
    // Some servers end a command only once the client has answered the end of its output.
    if (origin.has_ended()) client_.finish_sending();
    while (!origin.exit_status() && !origin.is_gone()) co_await origin.link().changed();
    if (origin.exit_status() && origin.has_ended()) co_return {};
    co_return refuse(Reason::origin_failed, "the origin broke off the command: {}",
                     origin.link().is_broken() ? origin.link().error() : "it gave no exit status");
  }

  Task<Verdict<>> pass_output() {
    while (true) {
      const Buffer piece = co_await origin_->channel().receive();
      if (piece.empty()) co_return {};
      flow_.outcome().traffic.count_in(piece.size());
      if (refs_) report_.feed(piece.view(), refs_->outcome().observed.rejected);
      co_await client_.send(piece.view());
    }
  }

  Task<Verdict<>> pass_errors() {
    while (true) {
      const Buffer piece = co_await origin_->channel().receive_errors();
      if (piece.empty()) co_return {};
      flow_.outcome().traffic.count_in(piece.size());
      co_await client_.send(piece.view(), SshChannel::Output::errors);
    }
  }

  Task<Verdict<>> pass_lfs_grant() {
    auto grant = co_await receive_lfs_grant(origin_->channel(), connection_.live(), *scope_, flow_);
    if (!grant) co_return pass(grant);
    co_await news_shared(connection_.live());
    co_await client_.send(*grant);
    co_return {};
  }

  // Of an open flow. A client that has gone is no failure.
  Task<Verdict<>> interrupted() {
    while (!is_open_) co_await opened_;
    const bool revoked = co_await unless(flow_.revoked(), client_.gone());
    if (revoked) co_return std::unexpected(flow_.why_revoked());
    co_return {};
  }

  Task<> turn_down(Refusal refusal) {
    const bool unsent = refs_ && !refs_->is_open() && !flow_.is_revoked();
    if (refs_) {
      refusal = refs_->refuse(std::move(refusal));
      flow_.note_failure(refusal);
    } else {
      refusal = flow_.refuse(std::move(refusal));
    }
    const auto text = denial_text((refs_ ? *refs_ : flow_).attempt(), refusal);
    const auto report = unsent ? push_.rejection(refusal, text) : std::nullopt;
    if (!report) co_return co_await fail_ssh_request(client_, text);
    auto rejecting = within(limits::refused_pack_time, reject_push(*report));
    co_await unless(std::move(rejecting), flow_.revoked());
    client_.close(0);
  }

  // git reads no report until it has sent its whole pack.
  Task<> reject_push(const std::string& report) {
    co_await client_.send(report);
    client_.finish_sending();
    co_await client_.discard_input();
  }

  Connection& connection_;
  Session& session_;
  const Destination& destination_;
  SshChannel& client_;
  GitCommand command_;
  std::string git_protocol_;
  Flow flow_;
  std::unique_ptr<Flow> refs_;
  HeldPush push_;
  PushReportReader report_;
  std::shared_ptr<const Session::Credentials> credentials_;
  const CredentialScope* scope_ = nullptr;  // points into those
  std::unique_ptr<SshOrigin> origin_;
  bool is_open_ = false;
  bool started_ = false;
  Signal opened_;
  Jobs ttl_timer_;
};

}  // namespace

Task<> handle_ssh_request(Connection& connection, Destination destination, SshChannel& client,
                          const SshRequest& request) {
  auto command = read_ssh_request(connection.session(), request);
  if (!command) {
    Flow flow =
        connection.begin_request(Attempt{.destination = destination, .protocol = Protocol::ssh});
    const Refusal refusal = flow.refuse(std::move(command.error()));
    co_return co_await fail_ssh_request(client, denial_text(flow.attempt(), refusal));
  }
  // git-lfs tries this first and then falls back, so it is nothing that was blocked.
  if (command->service == lfs_transfer) {
    co_return co_await fail_ssh_request(client, "Postern carries LFS over HTTPS only.\n");
  }
  if (client.wants_agent()) {
    auto telling = client.send("Postern forwards no SSH agent; the command runs without one.\n",
                               SshChannel::Output::errors);
    co_await within(limits::linger_time, std::move(telling));
  }
  CommandWay way(connection, destination, client, std::move(*command), request.git_protocol);
  co_await way.run();
}

Task<> fail_ssh_request(SshChannel& client, std::string text) {
  co_await within(limits::linger_time, client.send(text, SshChannel::Output::errors));
  client.close(1);
}

}  // namespace postern
