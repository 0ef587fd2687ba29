#include "proxy/flow/http/leaf_cache.hpp"

#include "broker/certificate_authority.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/lease_messages.hpp"
#include "scratch.hpp"
#include "skipping_clock.hpp"

namespace postern {
namespace {

struct Leaves {
  Leaves() {
    broker.serve<IssueLeaf>(
        [this](const IssueLeaf& /*message*/, const Descriptors& /*fds*/) { return issue(); });
  }
  Task<Result<Leaf>> issue() {
    ++issued;
    if (!stuck) co_return next;
    SkippingClock::skip(limits::handshake_time);
    co_await forever();
    co_return next;
  }
  auto leaf(std::size_t number) {
    return loop.run(cache.leaf_for(*Host::parse(fmt::format("n{}.test", number))));
  }

  SkippingClock clock;
  Loop loop;
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Channel proxy{std::move(ends.first), "the broker"};
  Channel broker{std::move(ends.second), "the proxy"};
  LeafCache cache{proxy};
  Result<Leaf> next = Leaf{CertificateAuthority::make_in_memory(wall_now()).value().trusted_pem(),
                           wall_now() + std::chrono::days(1)};
  std::size_t issued = 0;
  bool stuck = false;
};

TEST_CASE_METHOD(Leaves, "a broker that fails, talks nonsense or is stuck gives no leaf") {
  next = fail("no");
  CHECK(error_of(leaf(0)) == "no");
  next = Leaf{"junk", wall_now() + std::chrono::days(1)};
  CHECK_FALSE(leaf(0).has_value());
  stuck = true;
  CHECK(error_of(leaf(0)) == "the broker did not answer");
}

TEST_CASE_METHOD(Leaves, "the leaf that was used longest ago makes room") {
  for (std::size_t number = 0; number < limits::cached_leaves; ++number) leaf(number).value();
  for (const std::size_t number : {std::size_t{0}, limits::cached_leaves, std::size_t{0}}) {
    leaf(number).value();
  }
  CHECK(issued == limits::cached_leaves + 1);
  leaf(1).value();
  CHECK(issued == limits::cached_leaves + 2);
}

// A steady clock stands still while the host sleeps.
TEST_CASE_METHOD(Leaves, "a cached leaf is renewed once the wall clock has passed its time") {
  next->renew_at = wall_now() - std::chrono::days(1);
  const auto overdue = leaf(0).value();
  next->renew_at = wall_now() + std::chrono::days(1);
  const auto renewed = leaf(0).value();
  CHECK(renewed != overdue);
  CHECK(leaf(0).value() == renewed);
}

}  // namespace
}  // namespace postern
