#pragma once

#include "app/usage/command.hpp"

namespace postern {

struct Candidate {
  std::string word;
  std::string description;
};

// What an option (`--preset`) or an argument (`NAME`) of a command (`postern session end`) can be.
// It changes nothing, and gives none where it would have to report a failure.
std::vector<Candidate> candidates_for(std::string_view command, std::string_view parameter,
                                      const CommonOptions& common);

}  // namespace postern
