#include "proxy/flow/site/signing.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/flow/site/pages.hpp"
#include "proxy/ipc/ssh_messages.hpp"
#include "proxy/wire/content/signed_data.hpp"

namespace postern {
namespace {

std::unexpected<Refusal> frozen_signs_nothing() {
  return refuse(Reason::frozen, "this session is frozen until it is thawed");
}

}  // namespace

Task<> GitSigning::wait_for_turn() {
  const auto now = Clock::now();
  paid_until_ = std::max(paid_until_, now) + limits::signature_interval;
  const auto wait = paid_until_ - now - limits::signature_burst * limits::signature_interval;
  if (wait.count() > 0) co_await sleep_for(wait);
}

Task<Verdict<std::string>> GitSigning::sign(Session& session, ClientExchange& client) {
  if (open_ == limits::open_signatures)
    co_return refuse(Reason::limit_exceeded, "{} signatures are being made already", open_);
  ++open_;
  const auto leave = [](std::size_t* open) { --*open; };
  const std::unique_ptr<std::size_t, decltype(leave)> seat(&open_);

  const auto body =
      co_await within(limits::handshake_time, read_whole_body(client, limits::signed_object_bytes));
  if (!body || !*body) co_return refuse(Reason::bad_request, "what is to be signed did not arrive");
  const std::optional<std::string>& payload = **body;
  if (!payload) {
    co_return refuse(Reason::limit_exceeded, "a commit or tag to be signed may have {} bytes",
                     limits::signed_object_bytes);
  }
  if (const auto object = parse_unsigned_git_object(*payload); !object)
    co_return refuse(Reason::bad_request, "{}", object.error().message);
  co_await wait_for_turn();
  if (session.is_frozen()) co_return frozen_signs_nothing();
  if (auto room = session.check_audit_quota(); !room) co_return pass(room);

  const SignGitObject message{session.id(), to_base64(*payload)};
  auto pending = broker_.call(message);
  auto signature = co_await pending;
  if (!signature) co_return refuse(Reason::credential_unavailable, "{}", signature.error().message);
  // The broker's record of it is about as long.
  session.charge_audit_quota(session.record("credential").text("signature", signature->armored));
  if (session.is_frozen()) co_return frozen_signs_nothing();
  co_return std::move(signature->armored);
}

Task<OwnReply> sign_page(InternalRequest request) {
  LiveSession& live = request.connection.live();
  auto signature = co_await live.signing.sign(live.session, request.client);
  if (signature) co_return OwnReply{std::move(*signature)};
  Flow flow = request.connection.begin_request(std::nullopt);
  const Refusal refusal = flow.refuse(std::move(signature.error()));
  co_return OwnReply{
      .body = fmt::format("{}: {}\n", code_of(refusal.reason), printable(refusal.detail)),
      .status = http_status_of(refusal.reason)};
}

}  // namespace postern
