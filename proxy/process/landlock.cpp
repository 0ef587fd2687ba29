#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <vector>

#include "proxy/core/unique_fd.hpp"
#include "proxy/process/confinement_layers.hpp"

namespace postern {
namespace {

// The kernel's `landlock_ruleset_attr` and later rights, which the build's headers may predate.
struct LandlockRuleset {
  std::uint64_t handled_files;
  std::uint64_t handled_network;
  std::uint64_t scoped;
};
constexpr std::uint64_t landlock_first_file_rights = (1U << 13U) - 1;
constexpr std::uint64_t landlock_refer = 1U << 13U;
constexpr std::uint64_t landlock_truncate = 1U << 14U;
constexpr std::uint64_t landlock_device_ioctl = 1U << 15U;
constexpr std::uint64_t landlock_bind_tcp = 1;
constexpr std::uint64_t landlock_scope_abstract_sockets = 1;
constexpr std::uint64_t landlock_scope_signals = 2;

constexpr std::uint64_t rights_to_log = LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_READ_DIR |
                                        LANDLOCK_ACCESS_FS_WRITE_FILE | landlock_truncate |
                                        LANDLOCK_ACCESS_FS_REMOVE_FILE;

constexpr std::uint64_t rights_to_serve =
    rights_to_log | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
    LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_MAKE_SYM | landlock_refer;

// What each version adds, from the first.
constexpr auto landlock_additions = std::to_array<LandlockRuleset>({
    {.handled_files = landlock_first_file_rights},
    {.handled_files = landlock_refer},
    {.handled_files = landlock_truncate},
    {.handled_network = landlock_bind_tcp},
    {.handled_files = landlock_device_ioctl},
    {.scoped = landlock_scope_abstract_sockets | landlock_scope_signals},
});

LandlockRuleset all_that_is_handled_in(int version) {
  const auto known = std::min(landlock_additions.size(), static_cast<std::size_t>(version));
  LandlockRuleset all{};
  for (const LandlockRuleset& added : std::span(landlock_additions).first(known)) {
    all.handled_files |= added.handled_files;
    all.handled_network |= added.handled_network;
    all.scoped |= added.scoped;
  }
  return all;
}

bool permit_beneath(int ruleset, int place, std::uint64_t rights) {
  const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = place};
  return ::syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool permit_beneath(int ruleset, const std::filesystem::path& path, std::uint64_t rights) {
  const UniqueFd place(::open(path.c_str(), O_PATH | O_CLOEXEC));
  return place && permit_beneath(ruleset, place.get(), rights);
}

std::vector<std::filesystem::path> sanitizer_reports() {
  constexpr std::string_view key = "log_path=";
  std::vector<std::filesystem::path> reports;
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS"}) {
    const char* value = std::getenv(name);
    std::string_view options = value == nullptr ? "" : value;
    if (!options.contains(key)) continue;
    options.remove_prefix(options.find(key) + key.size());
    reports.emplace_back(options.substr(0, options.find_first_of(": ")));
  }
  return reports;
}

// A place that is not there is not needed.
void permit_sanitizers(int ruleset, std::uint64_t handled) {
  constexpr std::uint64_t read = LANDLOCK_ACCESS_FS_READ_FILE;
  for (const char* directory : {"/proc", "/usr", "/lib", "/lib64"}) {
    permit_beneath(ruleset, directory,
                   read | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE);
  }
  for (const char* file : {"/proc/self/exe", "/etc/ld.so.cache"}) {
    permit_beneath(ruleset, file, read);
  }
  for (const auto& report : sanitizer_reports()) {
    permit_beneath(ruleset, report.parent_path(), (rights_to_log | read) & handled);
  }
}

bool restrict_to(std::span<const int> directories, std::uint64_t rights, Leeway leeway) {
  const LandlockRuleset handled = all_that_is_handled_in(landlock_version());
  const UniqueFd ruleset(
      static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (ruleset && leeway == Leeway::sanitizers) {
    permit_sanitizers(ruleset.get(), handled.handled_files);
  }
  const auto permit = [&](int directory) {
    return permit_beneath(ruleset.get(), directory, rights & handled.handled_files);
  };
  return ruleset && std::ranges::all_of(directories, permit) &&
         ::syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0;
}

}  // namespace

int landlock_version() {
  const auto version =
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0UL, LANDLOCK_CREATE_RULESET_VERSION);
  return version > 0 ? static_cast<int>(version) : 0;
}

Result<> restrict_with_landlock(Leeway leeway) {
  const UniqueFd here(::open(".", O_PATH | O_CLOEXEC));
  if (restrict_to(std::array{here.get()}, rights_to_log, leeway)) return {};
  return fail_errno("the proxy cannot confine itself with Landlock");
}

Result<> restrict_to_beneath(std::span<const int> directories, Leeway leeway) {
  if (restrict_to(directories, rights_to_serve, leeway)) return {};
  return fail_errno("Landlock can't be applied");
}

}  // namespace postern
