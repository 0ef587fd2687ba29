// One SSH channel as bytes in both directions, with its window as back-pressure.
#pragma once

#include <libssh/callbacks.h>

#include "proxy/flow/ssh/link.hpp"

namespace postern {

// The link must outlive it.
class SshChannel {
 public:
  enum class Output { data, errors };

  // Takes over the channel.
  SshChannel(SshLink& link, ssh_channel channel);
  SshChannel(const SshChannel&) = delete;
  SshChannel& operator=(const SshChannel&) = delete;
  ~SshChannel();

  ssh_channel get() const { return channel_.get(); }
  SshLink& link() { return link_; }

  // All that has arrived, once there is some. Empty after the peer's last byte, or a break.
  Task<Buffer> receive();
  // The same for the peer's standard error, of which only so much is kept while nobody takes it.
  Task<Buffer> receive_errors();
  Task<> discard_input();
  // False if the peer takes no more.
  Task<bool> send(std::string_view bytes, Output output = Output::data);
  void finish_sending();
  // With no status, an SSH client exits with 255.
  void close(std::optional<int> exit_status);

  // Whether the peer itself has said that it sends no more.
  bool has_ended() const { return ended_; }
  bool is_gone() const { return closed_ || link_.is_broken(); }
  Task<> gone();
  std::optional<int> exit_status() const { return exit_status_; }
  bool wants_agent() const { return wants_agent_; }

 private:
  int on_data(std::string_view unconsumed);
  void on_errors(std::string_view bytes);
  void reopen_window();

  SshLink& link_;
  ssh_channel_callbacks_struct callbacks_{};
  CPtr<ssh_channel_struct, ssh_channel_free> channel_;
  Buffer input_;
  Buffer errors_;
  // Copied to `input_`, yet left in libssh's buffer, which is what keeps it from granting more.
  std::size_t unacknowledged_ = 0;
  MemoryCharge unacknowledged_charge_;
  std::optional<int> exit_status_;
  bool overfull_ = false;
  bool ended_ = false;
  bool closed_ = false;
  bool finished_sending_ = false;
  bool wants_agent_ = false;
};

}  // namespace postern
