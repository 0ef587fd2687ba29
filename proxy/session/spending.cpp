#include "proxy/session/spending.hpp"

#include <algorithm>

#include "proxy/core/time.hpp"

namespace postern {
namespace {

std::uint32_t current_second() {
  return static_cast<std::uint32_t>(
      std::chrono::floor<std::chrono::seconds>(wall_now()).time_since_epoch().count());
}

// FNV-1a. Hosts that collide share an account, which gains a sandbox nothing.
std::uint64_t host_account_hash(std::string_view host) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : host) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash | 1U;
}

std::uint64_t room_under(std::optional<std::uint64_t> limit, std::uint64_t spent) {
  return limit ? *limit - std::min(*limit, spent) : UINT64_MAX;
}

}  // namespace

Spending::Seat::~Seat() {
  if (taken_) --spending_.seats_;
}

Verdict<> Spending::Seat::take() {
  if (taken_) return {};
  if (room_under(spending_.budget_.connections, spending_.seats_) == 0) {
    return refuse(Reason::budget_exceeded,
                  "this session has {} connections open, which is all that its budget allows",
                  spending_.seats_);
  }
  taken_ = true;
  ++spending_.seats_;
  return {};
}

std::uint64_t Spending::requests_in_last_minute() const {
  const auto now = current_second();
  std::uint64_t requests = 0;
  for (const auto& second : counts_.seconds) {
    if (now - second.time < counts_.seconds.size()) requests += second.requests;
  }
  return requests;
}

Verdict<> Spending::check_room(std::uint64_t host_uploaded, std::uint64_t bytes) const {
  if (const auto room = room_under(budget_.upload_bytes, counts_.uploaded); bytes > room) {
    return refuse(Reason::budget_exceeded,
                  "this session's upload budget has {} of its {} bytes left, too few for this",
                  room, budget_.upload_bytes.value_or(0));
  }
  if (const auto room = room_under(budget_.upload_bytes_per_host, host_uploaded); bytes > room) {
    return refuse(Reason::budget_exceeded,
                  "the upload budget for this host has {} of its {} bytes left, too few for this",
                  room, budget_.upload_bytes_per_host.value_or(0));
  }
  return {};
}

Verdict<std::uint64_t*> Spending::begin_flow(const Host& host, std::uint64_t announced) {
  if (budget_.requests_per_minute && requests_in_last_minute() >= *budget_.requests_per_minute) {
    return refuse(Reason::budget_exceeded,
                  "this session's budget is {} requests a minute; try again later",
                  *budget_.requests_per_minute);
  }
  const std::string name = host.to_string();
  std::uint64_t& account = counts_.uploaded_to(host_account_hash(name));
  auto fits = check_room(account, std::min(announced, UINT64_MAX - name.size()) + name.size());
  if (!fits) return pass(fits);
  account += name.size();
  counts_.uploaded += name.size();

  const auto now = current_second();
  auto& second = counts_.seconds.at(now % counts_.seconds.size());
  second = {now, second.time == now ? second.requests + 1 : 1};
  return &account;
}

Verdict<> Spending::check_tokens() const {
  if (room_under(budget_.tokens, counts_.tokens.total()) > 0) return {};
  return refuse(Reason::budget_exceeded, "this session has spent {} tokens, and its budget is {}",
                counts_.tokens.total(), budget_.tokens.value_or(0));
}

Verdict<> Spending::upload(std::uint64_t& host_account, std::uint64_t bytes) {
  if (auto fits = check_room(host_account, bytes); !fits) return fits;
  host_account += bytes;
  counts_.uploaded += bytes;
  return {};
}

}  // namespace postern
