#pragma once

#include "proxy/core/names/address.hpp"

namespace postern {

// The console listens on 127.7.7.7 alone, and no proxy dials that. So a proxy needs no news of a
// console to keep its sandboxes out, and `--host-port` and `--publish`, which use 127.0.0.1, can
// neither reach the page nor share its origin in a browser.
inline IpAddress console_address() {
  return IpAddress::from_v4(0x7f070707);
}

}  // namespace postern
