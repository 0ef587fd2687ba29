#include "app/sessions/setup_files.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::size_t size_when_filled(std::string_view text, std::size_t placeholder_bytes) {
  std::size_t size = text.size();
  for (auto at = text.find("{}"); at != std::string_view::npos; at = text.find("{}", at + 2)) {
    size += placeholder_bytes - 2;
  }
  return size;
}

SetupFile fill_setup_file(SetupFile file, std::string_view text, const std::string& placeholder,
                          std::size_t& room) {
  const std::size_t size = size_when_filled(text, placeholder.size());
  if (file.path.find_first_of(std::string_view("\n\0", 2)) != std::string::npos) {
    file.path = printable(file.path);
    file.fault = "its path has a line break or a NUL";
  } else if (text.contains('\0')) {
    file.fault = "its template has a NUL, which a script cannot write";
  } else if (size > room) {
    file.fault = fmt::format("a session's files may have {} KiB in all",
                             limits::served_file_bytes / limits::kib);
  } else {
    room -= size;
    file.content = replace_all(text, "{}", placeholder);
  }
  return file;
}

}  // namespace

std::vector<SetupFile> setup_files_of(const SupervisedSession& session, const Config& config,
                                      const TenantCredentials::Named& tenants_own) {
  std::vector<SetupFile> files;
  std::size_t room = limits::served_file_bytes;
  const auto placeholders = session.credentials.enabled_placeholders();
  // The operator's come first, so that a tenant's can't crowd them out.
  for (const bool of_tenant : {false, true}) {
    for (const auto& [name, placeholder] : placeholders) {
      const auto credential = config.credentials.find(name);
      if (credential == config.credentials.end()) continue;
      const auto& file = credential->second.file;
      if (!file || tenants_own.contains(name) != of_tenant) continue;
      // With a path of its choice, such as ~/.profile, a tenant could run programs.
      auto path = of_tenant ? fmt::format("{}/files/{}", guest_trust_directory, name) : file->path;
      files.push_back(
          fill_setup_file({name, std::move(path)}, file->text_template, placeholder, room));
    }
  }
  return files;
}

}  // namespace postern
