// Which versions of each project's `.postern.yaml` the user has trusted.
#pragma once

#include "app/config/layers/project_layers.hpp"
#include "proxy/core/result.hpp"

namespace postern {

inline constexpr std::size_t max_trusted_versions = 16;  // of one project

struct TrustedVersion {
  std::string trusted_at;
  ProjectFiles files;
};

struct ProjectTrust {
  std::filesystem::path root;
  std::vector<TrustedVersion> versions;  // the latest first
  bool revoked = false;                  // they only restrict
};

class TrustStore {
 public:
  // Nothing is made until something is trusted. With an empty path nothing is.
  explicit TrustStore(std::filesystem::path state_directory) : state_(std::move(state_directory)) {}

  // It has no versions if the project was never trusted. A damaged record is an error, since its
  // restrictions would go unnoticed.
  Result<ProjectTrust> of(const std::filesystem::path& root) const;
  Result<std::vector<ProjectTrust>> all() const;

  Result<> trust(const std::filesystem::path& root, ProjectFiles files) const;
  // These two give whether there was anything to take back.
  Result<bool> revoke(const std::filesystem::path& root) const;
  Result<bool> forget(const std::filesystem::path& root) const;

  // What binds a sandbox in that directory. It parses nothing of the checkout, but only compares
  // bytes. No change to the checkout's files makes the restrictions fewer than those of the version
  // that was trusted last.
  Result<ProjectLayers> layers_for(const std::filesystem::path& working_directory) const;

 private:
  std::filesystem::path directory() const { return state_ / "trusted-projects"; }
  std::filesystem::path file_of(const std::filesystem::path& root) const;
  bool is_unused() const;

  std::filesystem::path state_;
};

// Says so if the checkout has the file only under another spelling.
std::string misspelling_in(const std::filesystem::path& checkout);

}  // namespace postern
