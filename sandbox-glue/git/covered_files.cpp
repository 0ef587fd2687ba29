#include "sandbox-glue/git/covered_files.hpp"

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/cover.hpp"

namespace postern::view {

// An entry is a key, a slash, an absolute name and a NUL.
std::map<std::string, Path> parse_covered_list(std::string_view list) {
  std::map<std::string, Path> kinds;
  for (const auto entry : split(list.substr(0, list.rfind('\0') + 1), '\0')) {
    const auto end = entry.find("//");
    if (end == std::string_view::npos) continue;
    kinds.try_emplace(std::string(entry.substr(0, end)), entry.substr(end + 1));
  }
  return kinds;
}

std::string birth_key(const Path& place) {
  const auto birth = birth_at(place).value_or(Birth());
  return fmt::format("{}.{}.{}", birth.inode, birth.seconds, birth.nanoseconds);
}

CoveredFiles::CoveredFiles(std::string_view list) : kinds_(parse_covered_list(list)) {
  for (const auto& [key, kind] : kinds_) {
    if (!key.starts_with('/')) continue;
    names_.insert(key.substr(key.rfind('/') + 1));
    last_bytes_.set(static_cast<unsigned char>(key.back()));
  }
}

CoveredFiles::CoveredFiles(const HeldStore& store)
    : CoveredFiles(read_file(store.directory() / covered_list_name).value_or("")) {}

bool CoveredFiles::has(const Path& checkout, std::string_view path) const {
  if (checkout.empty() || !may_have(path)) return false;
  const Path place = checkout / path;
  auto known = kinds_.find(place);
  // A directory above it may have been renamed.
  if (known == kinds_.end()) known = kinds_.find(birth_key(place));
  return known != kinds_.end() &&
         holds_secrets(known->second.filename().native(), small_file(place));
}

std::string left_out_of_index(std::string_view path) {
  return fmt::format("{} was not staged, since a checkout would put placeholders over its secrets",
                     printable(path, 200));
}

}  // namespace postern::view
