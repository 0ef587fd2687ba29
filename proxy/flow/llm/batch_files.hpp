#pragma once

#include <algorithm>
#include <list>

#include "proxy/core/limits.hpp"
#include "proxy/io/holdings.hpp"
#include "proxy/wire/llm/findings.hpp"

namespace postern {

// What was found in the files of requests that a session has uploaded lately. A batch names only
// its file, and is judged by this.
class BatchFiles {
 public:
  void remember(Destination provider, std::string id, const LlmFindings& findings) {
    while (files_.size() == limits::llm_batch_files || !has_table_room(bytes())) files_.pop_back();
    files_.push_front(
        {std::move(provider), std::move(id), findings, TableCharge(findings.memory_bytes())});
  }

  const LlmFindings* find(const Destination& provider, std::string_view id) const {
    const auto found = std::ranges::find_if(
        files_, [&](const File& file) { return file.id == id && file.provider == provider; });
    return found == files_.end() ? nullptr : &found->findings;
  }

 private:
  friend class MemoryOfSession;
  struct File {
    Destination provider;
    std::string id;
    LlmFindings findings;
    TableCharge charge;
    bool is_told = false;  // to the successor
  };
  std::size_t bytes() const {
    std::size_t sum = 0;
    for (const File& file : files_) sum += file.charge.amount();
    return sum;
  }

  std::list<File> files_;
};

}  // namespace postern
