// Beside its config, a git directory has secrets that git has no use for: the address that
// `git pull URL` leaves in the reflogs, or a backup of the config. The sandbox sees asterisks.
#pragma once

#include "sandbox-glue/git/roles.hpp"
#include "sandbox-glue/git/subtree.hpp"
#include "sandbox-glue/secrets/formats.hpp"

namespace postern::view {

// How to search a file of the host's. Nothing if it is shown as it is.
using Masking = std::optional<SecretFormat>;

Masking masking_of(const GitPlace& place);
// It has the same length.
std::string masked_text(SecretFormat format, std::string_view text);
// Like `pread`.
Answer<std::string> read_masked(SecretFormat format, int file, off_t offset, std::size_t size);

}  // namespace postern::view
