// The changes in a project's store. All of this works while sandboxes run.
#pragma once

#include "sandbox-glue/changes/content.hpp"
#include "sandbox-glue/changes/source.hpp"

namespace postern::view {

class HeldChanges final : public ChangeSource {
 public:
  HeldChanges(HeldStore store, const ProjectSecrets& secrets)
      : store_(std::move(store)), secrets_(secrets) {}

  Result<std::vector<Change>> list() override { return list_changes(store_); }
  Result<std::string> diff(const Change& change, const std::string& name,
                           const ProjectSecrets& secrets) override;
  Result<> claim() override;
  Result<std::vector<Conflict>> conflicts(const std::vector<Change>& chosen) override;
  Result<std::vector<std::string>> apply(const std::vector<Change>& chosen) override;
  Result<std::vector<std::string>> discard(const std::vector<Change>& chosen) override;

 private:
  // What applying a change comes to.
  struct Outcome {
    Content host;
    Content shown;  // the same, with placeholders
    bool merged = false;
    bool drops_secret = false;
    bool writes = true;
  };

  Content kept(HeldStore::Tree tree, const Path& place) const;
  // An error is a conflict.
  Result<Outcome> outcome_of(const Change& change) const;
  Result<> apply_one(const Change& change, std::vector<std::string>& notes) const;

  HeldStore store_;
  const ProjectSecrets& secrets_;
  UniqueFd lock_;
};

}  // namespace postern::view
