// What the proxy process gives up before it reads a sandbox's first byte.
// docs/reference/security.md lists it.
#pragma once

#include <filesystem>
#include <span>

#include "proxy/core/result.hpp"

namespace postern {

// Sanitizers trace the process, run a symbolizer and write reports.
enum class Leeway { none, sanitizers };

struct Confinement {
  bool has_landlock;
  // The audit directory, or `.` for it if only a privilege that is now gone led there.
  std::filesystem::path audit_directory;

  std::string_view describe() const { return has_landlock ? "seccomp,landlock" : "seccomp"; }
};

// For good. The process must have one thread: those that start later inherit all of it.
Result<Confinement> confine_process(const std::filesystem::path& audit_directory, Leeway leeway);

// The same, with the leeway that this build needs. Later calls, from any thread, give the first
// one's result.
const Result<Confinement>& confine_proxy(const std::filesystem::path& audit_directory);

// For a process that serves files: leaves it what is below those directories and the descriptors
// that it has. It can start no program and reach no network.
Result<> confine_to_directories(std::span<const int> directories);

// Zero if this kernel has no Landlock, or if it is turned off.
int landlock_version();

}  // namespace postern
