#include "proxy/io/holdings.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

namespace postern {
namespace {

// For the first worker's own, audit files in rotation, and the exits of a new session.
constexpr std::size_t uncounted_descriptors = 32;

std::atomic<std::size_t> counted_descriptors = 0;

std::size_t descriptor_limit() {
  static const std::size_t most = [] {
    rlimit limit{};
    return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::size_t{limit.rlim_cur} : 1024;
  }();
  return most;
}

}  // namespace

Result<> Holdings::check_memory() const {
  if (bytes <= memory_limit_) return {};
  return fail(
      "this session's connections hold over {} MiB (`daemon.session_memory`); close those that "
      "have stalled",
      memory_limit_ >> 20U);
}

Result<> Holdings::check_descriptors() const {
  const auto taken = uncounted_descriptors + counted_descriptors.load(std::memory_order_relaxed);
  const auto left = descriptor_limit() - std::min(descriptor_limit(), taken);
  if (descriptors / 3 < left) return {};
  return fail(
      "this session has {} sockets open, which is its share of the {} that Postern may have",
      descriptors, descriptor_limit());
}

DescriptorCharge::DescriptorCharge() {
  counted_descriptors.fetch_add(1, std::memory_order_relaxed);
}

DescriptorCharge::~DescriptorCharge() {
  counted_descriptors.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace postern
