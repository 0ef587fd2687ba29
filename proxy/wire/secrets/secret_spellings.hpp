#pragma once

#include <span>

#include "proxy/core/secret.hpp"

namespace postern {

// The ways in which an origin may write these secrets, each once and none empty: as they are or in
// base64, then escaped as the common percent and JSON encoders do it.
std::vector<Secret> spellings_of(std::span<const Secret> secrets);
// Those, and the unescaped ones in lower case, as they come out of a host's name.
std::vector<Secret> watched_spellings_of(const Secret& secret);

}  // namespace postern
