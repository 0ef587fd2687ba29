#include "app/console/chain_check.hpp"

#include <algorithm>

namespace postern {
namespace {

// Each `run` leaves a stream or two, so there may be very many.
constexpr std::size_t most_streams_shown = 200;

json::value verification_summary(Verification verification) {
  std::uint64_t records = 0;
  std::map<std::string, std::uint64_t> states;
  for (const VerifiedStream& stream : verification.streams) {
    records += stream.records;
    ++states[boost::describe::enum_to_string(stream.state, "")];
  }
  // The worst first.
  std::ranges::sort(verification.streams, std::greater(), [](const VerifiedStream& stream) {
    return std::pair(stream.state, stream.records);
  });
  verification.streams.resize(std::min(verification.streams.size(), most_streams_shown));
  json::value document = to_json(verification);
  document.as_object()["records"] = records;
  document.as_object()["states"] = to_json(states);
  return document;
}

}  // namespace

void ChainCheck::start() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(running_, true)) return;
    bytes_done_ = 0;
  }
  thread_ = std::jthread([this] {
    const WallTime begun = wall_now();
    auto result = verify();
    const std::scoped_lock lock(mutex_);
    result_ = std::move(result);
    checked_ = begun;
    running_ = false;
  });
}

Result<Verification> ChainCheck::verify() {
  auto keys = keys_();
  if (!keys) return pass(keys);
  VerifyOptions options;
  options.keys = std::move(*keys);
  options.progress = [this](std::uint64_t done, std::uint64_t total) {
    const std::scoped_lock lock(mutex_);
    bytes_done_ = done;
    bytes_total_ = total;
  };
  return verify_log(directories_, options);
}

bool ChainCheck::running() const {
  const std::scoped_lock lock(mutex_);
  return running_;
}

json::value ChainCheck::document() const {
  const std::scoped_lock lock(mutex_);
  json::object document;
  document["running"] = running_;
  document["done"] = bytes_done_;
  document["total"] = bytes_total_;
  document["checked"] = to_json(checked_);
  if (!result_) document["error"] = to_json(result_.error().message);
  if (result_ && checked_) document["result"] = verification_summary(*result_);
  return document;
}

}  // namespace postern
