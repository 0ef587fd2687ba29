// One libssh session over a `Stream`, driven by the loop.
#pragma once

#include <libssh/libssh.h>

#include <array>

#include "proxy/core/c_ptr.hpp"
#include "proxy/io/stream.hpp"

namespace postern {

// libssh reads and writes a descriptor itself, while a stream may be framed or have input waiting.
// So libssh gets one end of a socket pair, which `exchange` fills and empties without a wait. Its
// callbacks run only in there.
class SshLink {
 public:
  explicit SshLink(std::unique_ptr<Stream> stream);
  SshLink(const SshLink&) = delete;
  SshLink& operator=(const SshLink&) = delete;

  // `attach` must hand the descriptor to libssh and begin the handshake.
  Result<> start(const std::function<bool(int fd)>& attach);
  ssh_session session() const { return session_.get(); }
  Stream& stream() { return *stream_; }

  // Sends what libssh has written, so it follows every call that may have made it write. Gives
  // whether libssh has read anything.
  bool exchange();
  // Repeats a call of libssh's until it gives something other than SSH_AGAIN, or the link breaks.
  Task<int> finish(std::function<int()> call);
  // While another thread has the session, nothing is exchanged.
  void set_lent(bool lent);
  // Notified whenever packets have been read, and when the link breaks.
  Signal& changed() { return changed_; }

  bool is_broken() const { return failure_.has_value(); }
  // Why it broke, or else why libssh's last call failed.
  std::string error() const;
  // Stops reading packets, so that the stream can be closed in order.
  Task<> close();
  // Tells the peer why, and breaks the link. It must have no channels.
  void disconnect(const std::string& message);

 private:
  friend class SshChannel;

  Task<> read();
  bool feed();
  bool collect();
  void check_health();
  void break_off(std::string why);

  std::unique_ptr<Stream> stream_;
  UniqueFd own_end_;
  std::array<DescriptorCharge, 2> pair_charge_;
  MemoryCharge library_charge_;
  ssh_counter_struct socket_counts_{};
  ssh_counter_struct packet_counts_{};
  CPtr<ssh_session_struct, ssh_free> session_;
  std::uint64_t fed_ = 0;
  std::uint64_t collected_ = 0;
  std::uint64_t data_packets_ = 0;  // either way
  std::size_t overfull_channels_ = 0;
  bool is_lent_ = false;
  std::optional<std::string> failure_;
  Signal changed_;
  Jobs reader_;
};

}  // namespace postern
