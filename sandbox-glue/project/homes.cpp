#include "sandbox-glue/project/homes.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/review/record.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/view/home.hpp"

namespace postern::view {

struct HomeRecord {
  int version = 1;
  Path project;
  Path file_system;  // where the one with the project is mounted
};
BOOST_DESCRIBE_STRUCT(HomeRecord, (), (version, project, file_system))

namespace {

// Beside the home, where no sandbox can touch it.
Path record_of_home(const Path& home) {
  return home.native() + ".json";
}

bool is_top_of_file_system(const Path& place) {
  struct statx status{};
  return ::statx(AT_FDCWD, place.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

HomeState state_of_project(const HomeRecord& record) {
  if (!is_missing(record.project)) return HomeState::present;
  return record.file_system == "/" || is_top_of_file_system(record.file_system)
             ? HomeState::gone
             : HomeState::unknown;
}

}  // namespace

Result<Path> named_home_path(const Path& state_directory, std::string_view name) {
  constexpr std::size_t longest = 80;
  if (name.empty() || name.size() > longest || !is_alnum(name.front()) ||
      !is_alnum_or("_-", name)) {
    return fail("--home takes up to {} letters, digits, '_' and '-', such as client-work", longest);
  }
  return state_directory / "homes" / "named" / name;
}

std::vector<ListedHome> list_homes(const Path& state_directory) {
  std::vector<ListedHome> homes;
  for (const bool is_named : {false, true}) {
    const Path folder = state_directory / "homes" / (is_named ? "named" : "v1");
    for (const auto& [name, type] : list(folder)) {
      if (type != EntryType::directory) continue;
      const auto claim = claim_home(folder / name);
      ListedHome home{.path = folder / name,
                      .state = is_named ? HomeState::named : HomeState::unknown,
                      .is_in_use = claim && !*claim};
      if (const auto record = read_record<HomeRecord>(record_of_home(home.path))) {
        home.project = record->project;
        home.state = state_of_project(*record);
      }
      homes.push_back(std::move(home));
    }
  }
  std::ranges::sort(homes, {}, &ListedHome::path);
  return homes;
}

bool knows_project_of(const Path& home) {
  return !is_missing(record_of_home(home));
}

Result<> note_project_of(const Path& home, const Path& project) {
  HomeRecord record{.project = project, .file_system = project};
  while (record.file_system.has_relative_path() && !is_top_of_file_system(record.file_system)) {
    record.file_system = record.file_system.parent_path();
  }
  const auto known = read_record<HomeRecord>(record_of_home(home));
  if (known && known->file_system == record.file_system) return {};
  if (auto made = make_private_directory(home.parent_path()); !made) return made;
  return write_record(record_of_home(home), record);
}

Result<HomeRemoval> remove_home(const Path& home) {
  if (is_missing(home)) return HomeRemoval::absent;
  auto claim = claim_home(home);
  if (!claim) return pass(claim);
  if (!*claim) return HomeRemoval::in_use;
  if (auto deleted = delete_home(home); !deleted) return pass(deleted);
  ::unlink(record_of_home(home).c_str());
  return HomeRemoval::removed;
}

}  // namespace postern::view
