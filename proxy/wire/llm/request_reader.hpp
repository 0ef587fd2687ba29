// Reads the body of a request to a model API as it streams by, in bounded memory.
#pragma once

#include "proxy/wire/llm/request_json.hpp"

namespace postern {

// Whatever a piece of the body completes is among the findings before `feed` has taken all of that
// piece, so a provider that acts on the first whole document has none that was not judged.
class LlmRequestReader {
 public:
  // Refuses a body of a kind that it can't read. `findings` must outlive the reader.
  static Verdict<std::unique_ptr<LlmRequestReader>> open(const LlmRoute& route,
                                                         const RequestHead& head,
                                                         LlmFindings& findings,
                                                         FindBatchFile find_batch_file);
  // For one message of a WebSocket.
  static std::unique_ptr<LlmRequestReader> open_message(LlmFindings& findings);

  LlmRequestReader() = default;
  LlmRequestReader(const LlmRequestReader&) = delete;
  LlmRequestReader& operator=(const LlmRequestReader&) = delete;
  virtual ~LlmRequestReader() = default;

  // Takes from the front of `input`, no more than one turn of the loop should. Gives whether it has
  // read all of it. A failure is final.
  virtual Verdict<bool> feed(std::string_view& input) = 0;
  // Refuses a body that is not whole.
  virtual Verdict<> finish() = 0;

  // Whether it refuses `_method` itself.
  virtual bool guards_method() const { return false; }
  // After `finish`: whether it uploads a batch's requests, all of which are among the findings.
  virtual bool has_read_batch_file() const { return false; }
  // After `finish`: whether it is answered, as only some of a WebSocket's messages are.
  virtual bool begins_reply() const { return true; }
  virtual std::size_t memory_bytes() const { return 0; }
};

}  // namespace postern
