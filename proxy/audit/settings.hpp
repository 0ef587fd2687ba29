// The config's `audit` section, with its defaults.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <boost/describe/class.hpp>

namespace postern {

struct AuditSettings {
  std::uint64_t rotate_size = std::uint64_t{64} << 20U;
  bool compress = true;
  std::optional<std::chrono::milliseconds> max_age;
  std::optional<std::uint64_t> max_size = std::uint64_t{10} << 30U;
  std::optional<std::uint64_t> session_quota = std::uint64_t{1} << 30U;  // an hour
  std::chrono::milliseconds checkpoint_interval = std::chrono::seconds(5);
};
BOOST_DESCRIBE_STRUCT(AuditSettings, (),
                      (rotate_size, compress, max_age, max_size, session_quota,
                       checkpoint_interval))

}  // namespace postern
