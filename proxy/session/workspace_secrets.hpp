// What one session knows of the secrets in its sandbox's files, and the answers about them.
#pragma once

#include "proxy/ipc/workspace_messages.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

class WorkspaceSecrets {
 public:
  void replace(SetWorkspaceSecrets message);

  const std::vector<WorkspaceKey>& keys() const { return keys_; }
  const WorkspaceKey* find(std::string_view id) const;
  // Null if there is nothing to watch for.
  const std::shared_ptr<const SecretWatch>& watch() const { return watch_; }
  // Refuses with `secret_leak` a name, or a text that quotes one, with a secret in any letter case.
  Verdict<> check_name(std::string_view text) const;
  Verdict<> check_name(const Host& host) const;

  // A question or a refusal, unless the key may join this request.
  std::optional<Decision> hindrance(std::string_view id, const Attempt& attempt) const;
  bool has_database_at(const Destination& destination) const;
  // Whether replies from there are to be masked.
  bool may_send_key_to(const Destination& destination) const;

  // For `once`.
  void note_host(const Ask& ask);
  Rule approve(const Ask& ask, bool read_only);
  void deny(const Ask& ask);
  // As `Answers::forget`.
  std::vector<Rule> forget(const Rule& given);

 private:
  struct KeyAnswer {
    std::string key;
    Rule rule;
    bool yes;
  };

  std::vector<WorkspaceKey> keys_;
  std::shared_ptr<const SecretWatch> watch_;
  std::vector<KeyAnswer> answers_;
  std::vector<Rule> hosts_;  // to which any key could ever go
};

}  // namespace postern
