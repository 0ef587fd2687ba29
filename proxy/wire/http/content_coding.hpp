// What Content-Encoding says.
#pragma once

#include "proxy/core/result.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

enum class Coding { gzip, deflate, brotli, zstd };

// Nothing for one that can't be decoded.
std::optional<Coding> coding_named(std::string_view name);

// A reply's codings, the one that was applied last first. Servers and stores also put charsets,
// media types and the like there, which change no byte and are left out. An error quotes nothing.
Result<std::vector<Coding>> codings_of_reply(const Fields& fields);

}  // namespace postern
