#include "proxy/io/holdings.hpp"

namespace postern {

Result<> Holdings::check_memory() const {
  if (held(Resource::memory) > memory_limit_) {
    return fail(
        "this session's connections hold over {} MiB (`daemon.session_memory`); close those that "
        "have stalled",
        memory_limit_ >> 20U);
  }
  if (may_take(Resource::memory)) return {};
  return std::unexpected(excess_of(Resource::memory));
}

Result<> Holdings::check_descriptors() const {
  if (may_take(Resource::descriptors)) return {};
  return std::unexpected(excess_of(Resource::descriptors));
}

Error Holdings::excess_of(Resource resource) const {
  if (resource == Resource::descriptors) {
    return {fmt::format(
        "this session has {} sockets open, which takes its share of the {} that Postern may have",
        held(resource), bound_of(resource))};
  }
  return {fmt::format(
      "this session's connections hold {} KiB, which takes its share of the {} MiB that all "
      "sessions may hold (`daemon.memory`); close those that have stalled",
      held(resource) >> 10U, bound_of(resource) >> 20U)};
}

}  // namespace postern
