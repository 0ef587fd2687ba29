// The formats of a ledger's file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// These two give where the file has its `LedgerCounts`.
Result<std::size_t> begin_ledger_file(int file);
// Migrates an earlier format. If that is cut short, the next call starts over.
Result<std::size_t> resume_ledger_file(int file);

// Proxies share the descriptor's own position, so they never use it.
Result<std::string> read_ledger_from(int file, std::size_t offset);
Result<> write_ledger_at(int file, std::size_t offset, std::string_view bytes);

}  // namespace postern
