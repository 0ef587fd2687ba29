// The masking of a body that has a Content-Encoding. Compressed bytes can't be changed, so such a
// body is broken off before a secret.
#pragma once

#include "proxy/wire/http/content_coding.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {

// Small enough that what deflate makes of it is searched within a turn.
inline constexpr std::size_t compressed_piece_bytes = 8192;

std::unique_ptr<BodyMasker::State> compressed_body(std::shared_ptr<const Mask> mask, Coding coding);

// Goes by the body's first bytes as well as by its label. Refuses what can't be searched.
Verdict<std::unique_ptr<BodyMasker::State>> labelled_body(std::shared_ptr<const Mask> mask,
                                                          const ResponseHead& head);

// The coding that a body's first bytes show. Brotli and bare deflate have no mark.
std::optional<Coding> coding_marked_in(std::string_view start);

}  // namespace postern
