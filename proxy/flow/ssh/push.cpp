#include "proxy/flow/ssh/push.hpp"

namespace postern {

Task<Verdict<std::vector<Action>>> HeldPush::read(SshChannel& client) {
  while (true) {
    const Buffer piece = co_await client.receive();
    if (piece.empty() && bytes_.empty()) co_return std::vector<Action>(1, {Verb::prepare_push});
    bytes_.append(piece.view());
    auto done = reader_.advance(bytes_.view(), piece.empty());
    // git waits for the report of such a push without ending its own side.
    if (done && !*done && reader_.needs_no_pack()) {
      is_whole_ = true;
      done = reader_.advance(bytes_.view(), true);
    }
    if (!done) co_return pass(done);
    if (*done) co_return reader_.actions();
  }
}

std::optional<std::string> HeldPush::rejection(const Refusal& refusal,
                                               std::string_view text) const {
  return reader_.rejection(fmt::format("Postern: {}: {}", code_of(refusal.reason), refusal.detail),
                           text);
}

}  // namespace postern
