#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>

namespace postern {

// Stops the process when an invariant is broken. Bad input is never that: it gets an error value.
inline void ensure(bool holds, const char* invariant,
                   std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "postern: internal error at %s:%u: %s\n", where.file_name(), where.line(),
               invariant);
  std::abort();
}

}  // namespace postern
