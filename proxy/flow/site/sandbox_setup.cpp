#include "proxy/flow/site/sandbox_setup.hpp"

namespace postern {

Task<Result<SandboxSetup>> SandboxSetupCache::get(Session& session) {
  while (!latest_ || policy_number_ != session.policy_number() || Clock::now() > fresh_until_) {
    if (refreshing_.size() == 0) refreshing_.spawn(refresh(session));
    co_await refreshed_;
  }
  co_return *latest_;
}

Task<> SandboxSetupCache::refresh(Session& session) {
  const auto asked_under = session.policy_number();
  const GetSandboxSetup message{session.id()};
  auto pending = session.supervisor().call(message);
  auto reply = co_await pending;
  latest_ = std::make_unique<Result<SandboxSetup>>(std::move(reply));
  policy_number_ = asked_under;
  fresh_until_ = Clock::now() + std::chrono::seconds(1);
  refreshed_.notify();
}

}  // namespace postern
