// The start of a push over SSH, which is held until its refs have been judged.
#pragma once

#include "proxy/flow/ssh/channel.hpp"
#include "proxy/wire/content/git.hpp"

namespace postern {

class HeldPush {
 public:
  // Reads up to the pack. This takes as long as the client's hooks and its packing do.
  Task<Verdict<std::vector<Action>>> read(SshChannel& client);

  Buffer& bytes() { return bytes_; }
  // Whether it creates and updates nothing, so that no pack belongs to it.
  bool is_whole() const { return is_whole_; }
  // As `PushReader::rejection`.
  std::optional<std::string> rejection(const Refusal& refusal, std::string_view text) const;

 private:
  Buffer bytes_;
  PushReader reader_;
  bool is_whole_ = false;
};

}  // namespace postern
