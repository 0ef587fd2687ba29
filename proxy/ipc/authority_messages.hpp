// What the supervisor says to the broker to replace the CA.
#pragma once

#include "proxy/ipc/broker_messages.hpp"

namespace postern {

struct OpenAuthority {
  static constexpr std::string_view type = "open_authority";
  using Reply = CaCertificate;
  CaLocation location;
  bool sign;  // it issues every leaf from now on
};
BOOST_DESCRIBE_STRUCT(OpenAuthority, (), (location, sign))

}  // namespace postern
