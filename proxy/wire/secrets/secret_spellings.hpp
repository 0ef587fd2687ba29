#pragma once

#include <span>

#include "proxy/core/secret.hpp"

namespace postern {

// The ways in which an origin may write these secrets, each once and none empty: as they are or in
// base64, then escaped as the common percent and JSON encoders do it.
std::vector<Secret> spellings_of(std::span<const Secret> secrets);

}  // namespace postern
