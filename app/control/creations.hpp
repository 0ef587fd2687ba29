// Knows a request to make a session when it comes again, by its `Idempotency-Key`.
#pragma once

#include "app/sessions/session_table.hpp"

namespace postern {

// Spacing, the order of members and those that are null make no difference.
CreationMark mark_of_creation(std::string key, const json::value& body);

class Creations {
 public:
  explicit Creations(const SessionTable& table) : table_(table) {}

  // While it lives, its request is in progress.
  class Claim {
   public:
    Claim(Creations& all, CreationMark mark, std::string tenant);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    friend class Creations;
    Creations& all_;
    CreationMark mark_;
    std::string tenant_;
  };

  struct Made {
    const SupervisedSession* session = nullptr;
    const Error* failure = nullptr;
  };

  // Finishes when that same request is not in progress.
  Task<> settled(const CreationMark& mark);
  // It needs no tenant, which may have come from a template that has ended since.
  Made made_by(const CreationMark& mark) const;
  bool is_key_taken(const std::string& key, const std::string& tenant) const;

 private:
  const SessionTable& table_;
  std::vector<const Claim*> claims_;
  Signal released_;
};

}  // namespace postern
