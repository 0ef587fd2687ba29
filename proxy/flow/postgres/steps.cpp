#include "proxy/flow/postgres/steps.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"

namespace postern::postgres {

Task<Result<Message>> receive_message(Stream& stream) {
  while (true) {
    auto message = parse_message(stream.input().view());
    if (!message) co_return pass(message);
    if (*message) {
      stream.input().consume((*message)->size());
      co_return std::move(**message);
    }
    auto received = co_await stream.receive();
    if (!received) co_return pass(received);
    if (*received == Received::end) co_return fail("it closed the connection");
  }
}

Task<Secret> salted_password(SessionState& state, const Secret& password,
                             const scram::Salting& salting) {
  constexpr std::uint32_t iterations_per_turn = 512;
  auto& cache = state.salted_passwords;
  const auto name =
      sha256(sha256(password.reveal()) + sha256(salting.salt) + std::to_string(salting.iterations));
  scram::Derivation derivation(password, salting);
  // Another connection may finish the same work first.
  while (!cache.contains(name)) {
    if (auto salted = derivation.advance(iterations_per_turn)) {
      if (cache.size() == limits::salted_passwords) cache.clear();
      cache.emplace(name, std::move(*salted));
    } else {
      co_await next_turn();
    }
  }
  co_return cache.at(name);
}

}  // namespace postern::postgres
