// Whether one host may speak for another's keys.
#pragma once

#include <span>

#include "proxy/policy/settings.hpp"

namespace postern {

// Whether they are one host, or lie below one name that can be registered.
bool is_same_site(const Host& one, const Host& other);

// Whether a credential or a guard keeps other keys off the destination.
bool is_reserved(std::span<const SessionCredential> credentials, const Destination& destination);

}  // namespace postern
