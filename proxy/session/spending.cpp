#include "proxy/session/spending.hpp"

#include <algorithm>

#include "proxy/core/time.hpp"

namespace postern {
namespace {

std::uint32_t current_second() {
  return static_cast<std::uint32_t>(
      std::chrono::floor<std::chrono::seconds>(wall_now()).time_since_epoch().count());
}

void count_requests(LedgerCounts& counts, std::uint32_t time, std::int32_t change) {
  SharedCount& second = counts.seconds.at(time % counts.seconds.size());
  for (std::uint64_t seen = second;;) {
    const bool is_current = seen >> 32U == time;
    if (!is_current && change < 0) return;
    const auto before = is_current ? seen : std::uint64_t{time} << 32U;
    if (second.compare_exchange_weak(seen, before + static_cast<std::uint64_t>(change))) return;
  }
}

std::uint64_t room_under(std::optional<std::uint64_t> limit, std::uint64_t spent) {
  return limit ? *limit - std::min(*limit, spent) : UINT64_MAX;
}

}  // namespace

Spending::Seat::~Seat() {
  if (taken_) spending_.ledger_.count_connection(-1);
}

Verdict<> Spending::Seat::take() {
  if (taken_) return {};
  Ledger& ledger = spending_.ledger_;
  const auto limit = spending_.budget_.connections;
  ledger.count_connection(1);
  taken_ = !limit || !ledger.has_more_connections_than(*limit);
  if (taken_) return {};
  ledger.count_connection(-1);
  return refuse(Reason::budget_exceeded,
                "this session has {} connections open, which is all that its budget allows",
                limit.value_or(0));
}

std::uint64_t Spending::requests_in_last_minute() const {
  const std::uint64_t next = current_second() + 1;  // which another proxy may have reached
  std::uint64_t requests = 0;
  for (const std::uint64_t second : counts_.seconds) {
    if (next - (second >> 32U) <= counts_.seconds.size()) requests += second & UINT32_MAX;
  }
  return requests;
}

Verdict<> Spending::check_rate(std::uint64_t more_requests) const {
  const auto limit = budget_.requests_per_minute;
  if (!limit || requests_in_last_minute() + more_requests <= *limit) return {};
  return refuse(Reason::budget_exceeded,
                "this session's budget is {} requests a minute; try again later", *limit);
}

Verdict<> Spending::check_room(std::uint64_t uploaded, std::uint64_t to_host,
                               std::uint64_t bytes) const {
  if (const auto room = room_under(budget_.upload_bytes, uploaded); bytes > room) {
    return refuse(Reason::budget_exceeded,
                  "this session's upload budget has {} of its {} bytes left, too few for this",
                  room, budget_.upload_bytes.value_or(0));
  }
  if (const auto room = room_under(budget_.upload_bytes_per_host, to_host); bytes > room) {
    return refuse(Reason::budget_exceeded,
                  "the upload budget for this host has {} of its {} bytes left, too few for this",
                  room, budget_.upload_bytes_per_host.value_or(0));
  }
  return {};
}

Verdict<SharedCount*> Spending::begin_flow(const Host& host, std::uint64_t announced) {
  if (auto slow_enough = check_rate(1); !slow_enough) return pass(slow_enough);
  const std::string name = host.to_string();
  SharedCount& account = counts_.uploaded_to(name);
  auto fits = check_room(counts_.uploaded, account,
                         std::min(announced, UINT64_MAX - name.size()) + name.size());
  if (!fits) return pass(fits);

  const auto now = current_second();
  count_requests(counts_, now, 1);
  fits = check_rate(0);
  if (fits) fits = upload(account, name.size());
  if (fits) return &account;
  count_requests(counts_, now, -1);
  return pass(fits);
}

Verdict<> Spending::upload(SharedCount& host_account, std::uint64_t bytes) {
  // So that what plainly can't fit never takes room from another proxy, even for a moment.
  if (auto fits = check_room(counts_.uploaded, host_account, bytes); !fits) return fits;
  auto fits = check_room(counts_.uploaded.fetch_add(bytes), host_account.fetch_add(bytes), bytes);
  if (!fits) {
    counts_.uploaded -= bytes;
    host_account -= bytes;
  }
  return fits;
}

void Spending::spend(const Tokens& tokens) {
  counts_.tokens_in += tokens.in;
  counts_.tokens_out += tokens.out;
  counts_.tokens_cached += tokens.cached;
  counts_.tokens_cache_write += tokens.cache_write;
}

Tokens Spending::tokens() const {
  return {counts_.tokens_in, counts_.tokens_out, counts_.tokens_cached, counts_.tokens_cache_write};
}

Verdict<> Spending::check_tokens() const {
  const auto spent = tokens().total();
  if (room_under(budget_.tokens, spent) > 0) return {};
  return refuse(Reason::budget_exceeded, "this session has spent {} tokens, and its budget is {}",
                spent, budget_.tokens.value_or(0));
}

}  // namespace postern
