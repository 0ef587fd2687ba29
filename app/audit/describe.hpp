// Records and figures as people read them. All of it is printable ASCII.
#pragma once

#include <chrono>
#include <string>

#include "proxy/audit/record_view.hpp"

namespace postern {

// One line, without its end.
std::string describe_record(const RecordView& record);
// `GET example.com:443/path`, or as much of that as the record has.
std::string describe_target(const RecordView& record);
// Checkpoints and rotations tell of the log, not of traffic.
bool is_bookkeeping(const RecordView& record);
// `1.5 MiB`.
std::string describe_bytes(std::uint64_t bytes);
// `1 file`, `2 files`.
std::string counted(std::uint64_t count, std::string_view noun);

// Gathers stdout into large writes.
class BufferedOutput {
 public:
  // False once the output has failed.
  bool add(std::string_view text);
  // The exit status so far.
  int flush();

 private:
  std::string held_;
  int status_ = 0;
};

// On stderr, if that is a terminal and the work takes long enough to notice.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title) : title_(std::move(title)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();
  void operator()(std::uint64_t done, std::uint64_t total);

 private:
  std::string title_;
  std::chrono::steady_clock::time_point drawn_ = std::chrono::steady_clock::now();
  std::size_t width_ = 0;
};

}  // namespace postern
