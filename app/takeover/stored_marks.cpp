#include "app/takeover/stored_marks.hpp"

#include <set>

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

std::string mark_of_file(const std::filesystem::path& path) {
  return sha256(path.native() + read_file(path).value_or(""));
}

std::set<std::filesystem::path> sorted_entries(const std::filesystem::path& directory) {
  std::set<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.insert(entry->path());
  }
  return paths;
}

}  // namespace

std::string mark_of_session(const StateDirectory& state, const std::string& id) {
  return mark_of_file(state.sessions() / (id + ".json"));
}

std::map<std::string, std::string> marks_of_tenants(const StateDirectory& state) {
  std::map<std::string, std::string> marks;
  for (const auto& tenant : sorted_entries(state.tenants())) {
    for (const auto& file : sorted_entries(tenant)) marks[tenant.filename()] += mark_of_file(file);
  }
  return marks;
}

}  // namespace postern
