#include "proxy/flow/ssh/lfs_grant.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

Task<Verdict<std::string>> receive_lfs_grant(SshChannel& origin, LiveSession& live,
                                             const CredentialScope& credential, Flow& flow) {
  Buffer reply;
  for (bool more = true; more;) {
    const Buffer piece = co_await origin.receive();
    flow.outcome().traffic.count_in(piece.size());
    reply.append(piece.view());
    if (reply.size() > limits::issuing_reply_bytes) {
      co_return refuse(Reason::origin_failed, "its reply is too long to be a login for LFS");
    }
    more = !piece.empty();
  }
  while (!origin.exit_status() && !origin.is_gone()) co_await origin.link().changed();
  if (origin.exit_status() != 0) co_return std::string();
  const Earner earner{credential.name, flow.attempt().value().destination};
  co_return hide_lfs_login(live.issued, live.session, earner, reply.view());
}

}  // namespace postern
